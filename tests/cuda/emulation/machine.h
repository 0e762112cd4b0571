#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <vector>

#include "compute/kernels/cuda/words.h"

// The tests link these files in place of CUDA's runtime and of cuBLASLt. They have no clock: any
// two events are a second apart.
namespace dyno::cuda::emulation {

struct Launch {
  const void* entry;
  Index grid;
};

// The emulated machine's settings, which a test may change, and its counters.
struct Machine {
  int driver_version = CUDART_VERSION;
  std::vector<int> capabilities{90};  // Each GPU has one entry.
  std::vector<int> compiled_capabilities{80, 90};
  bool has_room_for_graphs = true;
  int64_t memory_bytes = int64_t{1} << 30;
  bool is_unified = false;
  int64_t page_cache_bytes = 0;  // CUDA does not count these as free.
  bool blas_has_algorithms = true;
  int launches_before_failure = -1;

  int selected_gpu = 0;
  unsigned device_flags = 0;
  bool runs_kernels = true;        // Without this, launches are only listed.
  std::vector<Launch> launches{};  // These are the launches of our kernels, as they run.
  int pageable_copies = 0;
  int direct_launches = 0;  // This counts all work that is submitted outside any graph.
  int overlapping_launches = 0;
  int graphs_made = 0;
  int graph_launches = 0;
  int blas_matmuls = 0;
  int last_algorithm = 0;
};
extern Machine machine;

// Runs the work, or adds it to the graph that the stream is capturing.
void submit(cudaStream_t stream, std::function<void()> work, bool is_our_kernel = false);

// Ends the process unless these bytes lie inside one allocation.
void require_on_gpu(const void* address, size_t bytes);

}  // namespace dyno::cuda::emulation
