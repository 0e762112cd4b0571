#include "kernels/instruction_sets.h"
#include "runtime/cpu_server.h"

int main() {
  return dyno::serve_cpu_requests(dyno::selected_kernel_set);
}
