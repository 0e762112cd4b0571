#include "compute/kernels/instruction_sets.h"
#include "runtimes/cpu/cpu_provider.h"

int main() {
  return dyno::serve_requests([] { return dyno::make_cpu_provider(dyno::selected_kernel_set()); });
}
