#include "compute/engine/cuda/memory.h"

#include <bit>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os/system.h"
#include "base/units.h"

namespace dyno::cuda {
namespace {

Error out_of_gpu_memory(int64_t needed_bytes, int64_t free_bytes) {
  return Error(
      "the GPU is out of memory: this needs at least {}, and {} is free. Use a smaller model or "
      "depth, or stop what else runs there.",
      format_bytes(needed_bytes), format_bytes(free_bytes));
}

int64_t unused_bytes() {
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes), "ask for the free memory");
  return static_cast<int64_t>(free_bytes);
}

}  // namespace

int64_t free_gpu_bytes(const GpuFacts& gpu) {
  const int64_t evictable = gpu.unified ? std::min(gpu.memory_bytes, available_memory_bytes()) : 0;
  return std::max(unused_bytes(), evictable);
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
    throw out_of_gpu_memory(held_bytes_ + bytes, held_bytes_ + unused_bytes());
  }
  check(status, "allocate memory");
  held_bytes_ += bytes;
  return buffers_.emplace_back(address).get();
}

void* Staging::take(int64_t bytes) {
  bytes = round_up<int64_t>(bytes, 256);
  auto chunk = std::find_if(chunks_.begin(), chunks_.end(),
                            [&](const Chunk& own) { return own.used + bytes <= own.bytes; });
  if (chunk == chunks_.end()) {
    const uint64_t size = std::bit_ceil(static_cast<uint64_t>(std::max(bytes, kMebibyte)));
    void* address = nullptr;
    check(cudaMallocHost(&address, size), "pin host memory");
    chunk =
        chunks_.insert(chunk, {Owned<void*, cudaFreeHost>(address), static_cast<int64_t>(size)});
  }
  used_bytes_ += bytes;
  return static_cast<uint8_t*>(chunk->memory.get()) +
         std::exchange(chunk->used, chunk->used + bytes);
}

void Staging::reuse() {
  for (Chunk& chunk : chunks_) chunk.used = 0;
  used_bytes_ = 0;
}

}  // namespace dyno::cuda
