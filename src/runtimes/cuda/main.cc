// This is the cuda runtime. Its one argument names a GPU; with none it describes them all.
#include "runtimes/cuda/cuda_provider.h"

int main(int count, char** words) {
  const std::string gpu = count > 1 ? words[1] : "";
  return dyno::serve_requests([&] { return dyno::cuda::make_cuda_provider(gpu); });
}
