#include "compute/engine/cuda/memory.h"

#include "base/error.h"
#include "base/units.h"

namespace dyno::cuda {
namespace {

Error out_of_gpu_memory(int64_t needed_bytes, int64_t free_bytes) {
  return Error(
      "the GPU is out of memory: this needs at least {}, and {} is free. Use a smaller model or "
      "depth, or stop what else runs there.",
      format_bytes(needed_bytes), format_bytes(free_bytes));
}

}  // namespace

int64_t free_gpu_bytes() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "ask for the free memory");
  return static_cast<int64_t>(free_bytes);
}

void require_gpu_bytes(int64_t needed_bytes, int64_t free_bytes) {
  if (needed_bytes > free_bytes) throw out_of_gpu_memory(needed_bytes, free_bytes);
}

void* Memory::take_bytes(int64_t bytes) {
  void* address = nullptr;
  const cudaError_t status = cudaMalloc(&address, static_cast<size_t>(bytes));
  if (status == cudaErrorMemoryAllocation) {
    // The error is cleared, or cuBLASLt would blame its own next launch for it.
    cudaGetLastError();
    throw out_of_gpu_memory(held_bytes_ + bytes, held_bytes_ + free_gpu_bytes());
  }
  check(status, "allocate memory");
  held_bytes_ += bytes;
  return buffers_.emplace_back(address).get();
}

}  // namespace dyno::cuda
