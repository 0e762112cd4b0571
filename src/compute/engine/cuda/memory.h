#pragma once

#include <algorithm>

#include "compute/engine/cuda/gpus.h"

namespace dyno::cuda {

// With unified memory this counts the page cache, which CUDA does not.
int64_t free_gpu_bytes(const GpuFacts& gpu);

// Throws an error that gives both figures if `needed_bytes` exceeds `free_bytes`.
void require_gpu_bytes(int64_t needed_bytes, int64_t free_bytes);

// Allocates GPU memory and frees none of it before its own end, because queued work and graphs hold
// the addresses.
class Memory {
 public:
  // The memory is aligned to 256 bytes, and is not cleared.
  template <class Value>
  Value* take(int64_t count) {
    return static_cast<Value*>(take_bytes(count * int64_t{sizeof(Value)}));
  }

 private:
  void* take_bytes(int64_t bytes);

  std::vector<Owned<void*, cudaFree>> buffers_;
  int64_t held_bytes_ = 0;
};

// Pinned host memory, which the GPU copies to and from by itself. The same requests after reuse()
// get the same addresses, so a graph can hold them.
class Staging {
 public:
  void* take(int64_t bytes);
  int64_t used_bytes() const { return used_bytes_; }
  // The GPU must have finished all copies.
  void reuse();

 private:
  struct Chunk {
    Owned<void*, cudaFreeHost> memory;
    int64_t bytes;
    int64_t used = 0;
  };

  std::vector<Chunk> chunks_;
  int64_t used_bytes_ = 0;
};

// A buffer that moves only when it has to grow, and then loses its content.
template <class Value>
class Scratch {
 public:
  explicit Scratch(Memory& memory) : memory_(memory) {}

  Value* reserve(int64_t count) {
    if (count > count_) {
      // Growing by at least half bounds the memory that abandoned buffers waste.
      count = std::max(count, count_ + count_ / 2);
      data_ = memory_.take<Value>(count);
      count_ = count;
    }
    return data_;
  }

 private:
  Memory& memory_;
  Value* data_ = nullptr;
  int64_t count_ = 0;
};

}  // namespace dyno::cuda
