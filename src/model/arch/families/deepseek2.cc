#include <algorithm>

#include "model/arch/family.h"

namespace dyno::families {
namespace {

void adjust_deepseek2(const Hyperparameters& header, ModelSpec& spec) {
  const int dense_layers = header.largest_dimension("leading_dense_block_count");
  const double shared_experts = header.largest_dimension("expert_shared_count");
  for (int index = 0; index < spec.layer_count(); ++index) {
    FfnSpec& ffn = spec.layers[index].ffn;
    auto* experts = std::get_if<ExpertsFfnSpec>(&ffn);
    if (experts == nullptr) continue;
    if (index < dense_layers) {
      ffn = DenseFfnSpec{header.dimension("feed_forward_length", index)};
      continue;
    }
    experts->shared_width =
        static_cast<int>(std::min<double>(shared_experts * experts->width, kMaxDimension));
    experts->has_selection_biases =
        !header.has_tensors() || header.has_tensor(TensorRole::kSelectionBias, index);
  }
}

HeaderKeys deepseek2_keys(const ModelShape& shape) {
  constexpr int kRotated = 64;
  constexpr int kSigmoidGating = 2;
  // llama.cpp takes a model of these depths for DeepSeek-V2-Lite, whose queries have no low rank.
  const bool is_lite = shape.layers == 26 || shape.layers == 27;
  return {{"feed_forward_length", shape.feed_forward},
          {"attention.value_length", shape.head_size - kRotated},
          {"rope.dimension_count", kRotated},
          {"attention.q_lora_rank", is_lite ? 0 : 768},
          {"attention.kv_lora_rank", shape.head_size - kRotated},
          {"attention.key_length_mla", 256},
          {"attention.value_length_mla", 256},
          {"leading_dense_block_count", 1},
          {"expert_shared_count", 1},
          {"expert_gating_func", kSigmoidGating},
          {"expert_weights_norm", true},
          {"expert_weights_scale", 1.8F}};
}

}  // namespace

// DeepSeek-V2's layers, which GLM-4.7-Flash has too: latent attention, and after the first layers
// experts, of which some are shared. Our engine does not run it.
Family deepseek2() {
  // clang-format off
  const std::vector<ModelShape> shapes{
      {.name = "GLM-4.7-Flash", .layers = 47, .hidden = 2048, .feed_forward = 10240, .heads = 20,
       .kv_heads = 1, .head_size = 576, .vocabulary = 154880, .experts = 64, .active_experts = 4,
       .expert_feed_forward = 1536},
  };
  // clang-format on
  return {.architecture = "deepseek2",
          .coverage = SpecCoverage::kTensors,
          .windows = {.period = 1},
          .adjust = adjust_deepseek2,
          .synthetic = {.shapes = shapes, .keys = deepseek2_keys, .min_layers = 2}};
}

}  // namespace dyno::families
