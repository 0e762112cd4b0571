#pragma once

#include "engine/cpu/workers.h"
#include "engine/device.h"

namespace dyno::cpu {

struct BlockCache : Cache {
  BlockCache(const CacheShape& cache_shape, const KernelSet& kernel_set);

  int64_t bytes() const { return shape.kv_heads * head_bytes; }
  uint8_t* head(int64_t index) const { return data + index * head_bytes; }

  const AttentionKernels* kernels;
  int64_t head_bytes = 0;
  uint8_t* data = nullptr;
};

// Divides an attention step by KV head and by tokens and, when that leaves threads idle, by
// ranges of the cache.
class AttentionRunner {
 public:
  explicit AttentionRunner(Workers& workers) : workers_(workers) {}

  void run(const AttentionStep& step, const BlockCache& cache);

 private:
  void rotate_and_store(const AttentionStep& step, const BlockCache& cache);
  void attend_whole(const AttentionStep& step, const BlockCache& cache, int task_tokens);
  void attend_in_parts(const AttentionStep& step, const BlockCache& cache, int parts);

  Workers& workers_;
  std::vector<float> part_outputs_;  // [KV head][part][token][head][head size]
  std::vector<float> part_sums_;     // [KV head][part][token][head]
};

}  // namespace dyno::cpu
