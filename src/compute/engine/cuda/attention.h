#pragma once

#include "compute/engine/cuda/plans.h"
#include "compute/engine/cuda/prepared_rows.h"

namespace dyno::cuda {

struct GpuCache : Cache {
  // Throws Unavailable for a shape that has no kernels.
  GpuCache(Queue& queue, const CacheShape& cache_shape);

  CacheView view;
};

// Returns the power of two above the longest sequence's length. A decode step's launches depend on
// its positions only through this.
int length_bound(std::span<const SequenceRun> sequences);

class AttentionRunner {
 public:
  explicit AttentionRunner(Queue& queue) : queue_(queue) {}

  // `outputs` is reset to the step's outputs, and also gets them as bytes where it can.
  void run(const AttentionStep& step, const GpuCache& cache, const GpuPlan& plan,
           PreparedRows& outputs);
  // Runs only RoPE and the write to the KV cache, and returns the rounded queries. With an empty
  // view, it only rotates the queries in place.
  const uint16_t* rotate_and_store(const AttentionStep& step, int head_size,
                                   const CacheView& cache);

  const int* table_of(std::span<const SequenceRun> sequences);

 private:
  int parts_for(const AttentionStep& step, int whole_blocks, int resident,
                const GpuPlan& plan) const;

  Queue& queue_;
  Scratch<uint16_t> queries_{queue_.memory()};
  Scratch<float> partials_{queue_.memory()};
};

}  // namespace dyno::cuda
