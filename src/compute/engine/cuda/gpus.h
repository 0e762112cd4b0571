#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <vector>

namespace dyno::cuda {

// Throws unless the call succeeded. `purpose` completes the sentence "CUDA could not ...".
void check(cudaError_t status, const char* purpose);

// Reports that one of CUDA's internal allocations failed, whose size we do not know.
[[noreturn]] void fail_for_memory(const char* purpose);

// Owns a CUDA handle. A failure to release it is ignored, because a destructor cannot report it.
template <class Handle, auto Release>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(Release), Release>>;

struct GpuFacts {
  int ordinal = 0;
  std::string name{};
  std::string bus{};
  int capability = 0;  // Compute capability 9.0 is stored as 90.
  int multiprocessors = 0;
  int64_t memory_bytes = 0;
  int64_t l2_bytes = 0;
  bool unified = false;
  double rated_gigabytes_per_second = 0;  // This is 0 if it is unknown.
  bool is_serial = false;  // LLM_DYNO_CUDA_SERIAL turns off graphs and overlapped launches.

  // Returns the name that ggml gives this GPU.
  std::string runtime_name() const { return "CUDA" + std::to_string(ordinal); }
  std::string instruction_set() const { return "sm_" + std::to_string(capability); }
  // L2 does not evict strictly by age. After this much other data, at most a sixteenth can hit.
  int64_t cold_bytes() const { return 16 * l2_bytes; }
};

// Returns the GPUs that our kernels run on, in CUDA's order. If there are none, it throws
// Unavailable, saying whether the driver or the GPU is missing or too old.
std::vector<GpuFacts> list_gpus();

// Selects a GPU by its number, its runtime name or "first", which is also the default. All later
// work goes to that GPU.
GpuFacts select_gpu(const std::string& name);

// Returns text such as "CUDA 13.0, cuBLASLt 13.1.0", followed by ", serial" for a serial GPU.
std::string describe_software(const GpuFacts& gpu);

}  // namespace dyno::cuda
