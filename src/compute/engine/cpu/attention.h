#pragma once

#include <utility>
#include <vector>

#include "compute/engine/device.h"
#include "compute/ops/attention_scheduler.h"

namespace dyno::cpu {

// One layer's KV cache. Each KV head has its own run of blocks, in the kernels' layout.
struct BlockCache : Cache {
  BlockCache(const CacheShape& cache_shape, const KernelSet& kernel_set);

  int64_t bytes() const { return shape.kv_heads * head_bytes; }
  uint8_t* head(int64_t index) const { return data + index * head_bytes; }

  const AttentionKernels* kernels;
  int64_t head_bytes = 0;
  uint8_t* data = nullptr;
};

// Runs an attention step: RoPE, the write to the KV cache, and attention itself.
class AttentionRunner {
 public:
  explicit AttentionRunner(Workers& workers) : workers_(workers) {}

  void run(const AttentionStep& step, const BlockCache& cache, const CpuPlan& plan);

 private:
  void add_in_equal_runs(const AttentionTask& whole, int runs);
  void add_by_query_heads(const AttentionTask& whole, AttentionSplit split, int most_groups);
  void rotate_and_store(const AttentionStep& step, const BlockCache& cache);

  Workers& workers_;
  AttentionScheduler<PagedLayout> scheduler_{workers_};
  std::vector<std::pair<int, const int*>> places_;  // Each token has a position and a page table.
};

}  // namespace dyno::cpu
