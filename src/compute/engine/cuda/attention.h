#pragma once

#include "compute/engine/cuda/plans.h"
#include "compute/engine/cuda/queue.h"

namespace dyno::cuda {

struct GpuCache : Cache {
  // Throws Unavailable for a shape that has no kernels.
  GpuCache(Queue& queue, const CacheShape& cache_shape);

  CacheView view;
};

class AttentionRunner {
 public:
  explicit AttentionRunner(Queue& queue) : queue_(queue) {}

  void run(const AttentionStep& step, const GpuCache& cache, const GpuPlan& plan);
  // Runs only RoPE and the write to the KV cache. With an empty view, it only rotates the queries.
  void rotate_and_store(const AttentionStep& step, int head_size, const CacheView& cache);

 private:
  const int* table_of(std::span<const SequenceRun> sequences);
  int parts_for(const AttentionStep& step, int whole_blocks, const GpuPlan& plan) const;

  Queue& queue_;
  Scratch<float> partials_{queue_.memory()};
};

}  // namespace dyno::cuda
