#pragma once

#include <ggml.h>

#include "compute/ops/attention_scheduler.h"

// Runs GGML_OP_FLASH_ATTN_EXT on our kernels, reading llama.cpp's KV cache in place.
namespace dyno::plugin {

bool can_attend(const ggml_tensor& node);

class FlashAttention {
 public:
  explicit FlashAttention(cpu::Workers& workers) : workers_(workers) {}

  void run(const ggml_tensor& node);

 private:
  cpu::Workers& workers_;
  cpu::AttentionScheduler<cpu::StridedLayout> scheduler_{workers_};
};

}  // namespace dyno::plugin
