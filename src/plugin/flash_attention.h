#pragma once

#include <ggml.h>

#include "compute/ops/workers.h"

// GGML_OP_FLASH_ATTN_EXT, on llama.cpp's own cache.
namespace dyno::plugin {

bool can_attend(const ggml_tensor& node);

class FlashAttention {
 public:
  explicit FlashAttention(cpu::Workers& workers) : workers_(workers) {}

  void run(const ggml_tensor& node);

 private:
  void add_by_tokens(const StridedAttentionTask& whole);
  void add_by_positions(const StridedAttentionTask& whole, int stream, int parts, int task_heads);
  void merge(const ggml_tensor& node, int parts, int task_heads);

  cpu::Workers& workers_;
  std::vector<StridedAttentionTask> tasks_;
  std::vector<float> part_outputs_;  // [stream][run of KV heads][part][token][head][value size]
  std::vector<float> part_sums_;
};

}  // namespace dyno::plugin
