#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <vector>

namespace dyno::cuda {

// Throws unless the call succeeded. `purpose` goes on from "CUDA could not".
void check(cudaError_t status, const char* purpose);

// For CUDA's own allocations, whose sizes are not known.
[[noreturn]] void fail_for_memory(const char* purpose);

// Owns a handle of CUDA's. A failure to release it has nobody to go to.
template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(Release), Release>>;

struct GpuFacts {
  int ordinal = 0;
  std::string name{};
  std::string bus{};
  int capability = 0;  // 90 for 9.0.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t second_cache_bytes = 0;
  bool unified = false;
  double rated_gigabytes_per_second = 0;  // 0 if unknown.

  // As ggml names it.
  std::string runtime_name() const { return "CUDA" + std::to_string(ordinal); }
  std::string instruction_set() const { return "sm_" + std::to_string(capability); }
  // Data is cold once this much else has been read.
  int64_t cold_bytes() const { return 4 * second_cache_bytes; }
};

// Those that our kernels run on, in CUDA's order. With none, throws Unavailable, which says whether
// the driver or the GPU is missing or too old.
std::vector<GpuFacts> list_gpus();

// By its number, its runtime name or "first", which is also the default. All later work goes to it.
GpuFacts select_gpu(const std::string& name);

// Such as "CUDA 13.0, cuBLASLt 13.1.0".
std::string library_versions();

}  // namespace dyno::cuda
