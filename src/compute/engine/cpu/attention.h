#pragma once

#include "compute/engine/device.h"
#include "compute/ops/plans.h"
#include "compute/ops/workers.h"

namespace dyno::cpu {

struct BlockCache : Cache {
  BlockCache(const CacheShape& cache_shape, const KernelSet& kernel_set);

  int64_t bytes() const { return shape.kv_heads * head_bytes; }
  uint8_t* head(int64_t index) const { return data + index * head_bytes; }

  const AttentionKernels* kernels;
  int64_t head_bytes = 0;
  uint8_t* data = nullptr;
};

// Divides an attention step by sequence, by KV head, by tokens and, as its plan says, by ranges of
// the cache.
class AttentionRunner {
 public:
  explicit AttentionRunner(Workers& workers) : workers_(workers) {}

  void run(const AttentionStep& step, const BlockCache& cache, const CpuPlan& plan);

 private:
  // A task that was split. Its parts write to part_outputs_ and part_sums_, one after another.
  struct Split {
    AttentionTask whole;
    size_t first_task;
    int parts;
    int64_t first_row;
  };

  void rotate_and_store(const AttentionStep& step, const BlockCache& cache);
  int parts_for(const AttentionTask& whole, int whole_tasks, const CpuPlan& plan) const;
  void add_by_tokens(const AttentionTask& whole, int task_tokens);
  void add_by_positions(const AttentionTask& whole, int parts);
  void point_parts_at_their_rows();
  void merge(const Split& split);

  Workers& workers_;
  std::vector<std::pair<int, const int*>> places_;  // Each token's position, and its pages.
  std::vector<AttentionTask> tasks_;
  std::vector<Split> splits_;
  int64_t part_rows_ = 0;
  std::vector<float> part_outputs_;  // [split][part][token][head][head size]
  std::vector<float> part_sums_;     // [split][part][token][head]
};

}  // namespace dyno::cpu
