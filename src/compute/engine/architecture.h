#pragma once

#include "compute/kernels/kernel_set.h"
#include "model/arch/model_shape.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

inline constexpr int kBatchTokens = 512;  // As in llama.cpp.
// A row of logits can be a megabyte, so a batch's rows are made this many at a time.
inline constexpr int kLogitTokens = 32;

// What a model's header says about its forward pass.
struct Architecture {
  ModelShape shape;
  RopePairing pairing = RopePairing::kAdjacent;
  GateActivation activation = GateActivation::kSilu;
  bool normalizes_heads = false;     // Queries and keys, before RoPE.
  bool normalizes_branches = false;  // What attention and the feed-forward add to the residual.
  bool has_sinks = false;
  const char* feed_forward_norm = "";  // The tensor's name.
  float norm_epsilon = 0;
  float attention_scale = 1;
  float embedding_scale = 1;
  float logit_cap = 0;         // If not 0, logits go through tanh on this scale.
  std::vector<int> windows{};  // For each layer; 0 where it sees the whole cache.
  // Layers with a window have RoPE of their own: unscaled on this base, unless it is 0.
  double window_rope_base = 0;
};

// Throws Unavailable for an architecture or a weight type that the engine lacks.
Architecture read_architecture(const GgufModel& model);

// Throws if the model lacks it.
const Tensor& require_tensor(const GgufModel& model, const std::string& name);

}  // namespace dyno
