#include "model/arch/family.h"

namespace dyno::families {
namespace {

// These are the layers of Nemotron 3 Nano: Mamba-2 (M), experts (E) and attention (A).
constexpr std::string_view kNemotronLayers = "MEMEMAEMEMEMAEMEMEMAEMEMEMAEMEMEMAEMEMEMEMAEMEMEMEME";

// A layer is an FFN if the header gives it a width, and is otherwise a mixer.
void adjust_nemotron(const Hyperparameters& header, ModelSpec& spec) {
  for (int index = 0; index < spec.layer_count(); ++index) {
    LayerSpec& layer = spec.layers[index];
    if (header.dimension("feed_forward_length", index) == 0) {
      layer.ffn = std::monostate{};
      if (header.dimension("attention.head_count_kv", index, 1) == 0) {
        layer.mixer = read_state_space(header, index);
      }
    } else if (auto* experts = std::get_if<ExpertsFfnSpec>(&layer.ffn)) {
      experts->shared_width = header.largest_dimension("expert_shared_feed_forward_length");
      experts->has_selection_biases = true;
    }
  }
}

HeaderKeys nemotron_keys(const ModelShape& shape) {
  std::vector<int32_t> kv_heads;
  std::vector<int32_t> widths;
  for (int layer = 0; layer < shape.layers; ++layer) {
    const char kind = kNemotronLayers[layer % kNemotronLayers.size()];
    kv_heads.push_back(kind == 'A' ? shape.kv_heads : 0);
    widths.push_back(kind == 'E' ? shape.expert_feed_forward : 0);
  }
  return {{"attention.head_count_kv", kv_heads},
          {"feed_forward_length", widths},
          {"attention.layer_norm_epsilon", 1e-5F},
          {"ssm.conv_kernel", 4},
          {"ssm.inner_size", 4096},
          {"ssm.state_size", 128},
          {"ssm.time_step_rank", 64},
          {"ssm.group_count", 8},
          {"expert_shared_feed_forward_length", 2 * shape.expert_feed_forward},
          {"expert_shared_count", 1},
          {"expert_weights_norm", true},
          {"expert_weights_scale", 2.5F}};
}

}  // namespace

// Each layer of Nemotron-H is only one of Mamba-2, attention, and experts that have no gate matrix.
// Our engine does not run it.
Family nemotron_h_moe() {
  // clang-format off
  const std::vector<ModelShape> shapes{
      {.name = "Nemotron-3-Nano-30B-A3B", .layers = 52, .hidden = 2688, .heads = 32, .kv_heads = 2,
       .head_size = 128, .vocabulary = 131072, .experts = 128, .active_experts = 6,
       .expert_feed_forward = 1856},
  };
  // clang-format on
  return {.architecture = "nemotron_h_moe",
          .coverage = SpecCoverage::kTensors,
          .windows = {.period = 1},
          .ffn = {.has_gate = false},
          .norms = {.ffn_input = TensorRole::kAttentionNorm},
          .adjust = adjust_nemotron,
          .synthetic = {.shapes = shapes,
                        .keys = nemotron_keys,
                        .min_layers = static_cast<int>(kNemotronLayers.find('A')) + 1}};
}

}  // namespace dyno::families
