#pragma once

#include "base/os/page_buffer.h"
#include "compute/kernels/kernel_set.h"
#include "compute/threads/thread_pool.h"
#include "hardware/thread_placement.h"

namespace dyno {

// Reads a buffer that is far larger than the caches, to measure memory bandwidth. The buffer holds
// 0, 1, 2 and so on, so the sum of every pass is known and checked.
class MemoryReader {
 public:
  // `bytes` is rounded down to a multiple of the 2 MiB that one task reads.
  MemoryReader(int64_t bytes, const ThreadPlacement& placement);

  int64_t bytes() const { return memory_.size(); }

  // Tries each pattern of streams and prefetching, and returns the fastest on these threads.
  int fastest_pattern(ThreadPool& pool) const;
  void read_all(int pattern, ThreadPool& pool) const;

 private:
  int64_t tasks() const;
  uint32_t* words(int64_t task) const;

  const ProbeKernels& kernels_;
  PageBuffer memory_;
};

// Answers ReadMemory requests. Between them it keeps its buffer and pattern, but no threads.
class BandwidthGauge {
 public:
  BandwidthGauge(int64_t bytes, int threads, ThreadPlacement placement);

  // Reads for about this long, and returns bytes per second.
  double sample(double seconds) const;

 private:
  ThreadPlacement placement_;
  int threads_;
  MemoryReader reader_;
  int pattern_ = 0;
};

}  // namespace dyno
