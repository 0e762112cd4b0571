#include "compute/engine/architecture.h"

#include <cmath>

#include "base/error.h"
#include "model/arch/engine_support.h"
#include "model/cost/cost.h"

namespace dyno {
namespace {

// Only its number of layers tells Gemma 3 27B, whose scores have a scale of their own.
constexpr int kLargestGemmaLayers = 62;
constexpr double kGemmaWindowRopeBase = 10000;

GateActivation activation_of(std::string_view architecture) {
  if (architecture == "gemma3") return GateActivation::kGeluTanh;
  return architecture == "gpt-oss" ? GateActivation::kClampedSwiglu : GateActivation::kSilu;
}

bool is_consistent(const ModelShape& shape, const GgufModel& model) {
  return shape.layers > 0 && shape.layers <= std::ssize(model.tensors()) && shape.hidden > 0 &&
         shape.vocabulary > 0 && shape.head_size > 0 && shape.heads > 0 && shape.kv_heads > 0 &&
         shape.heads % shape.kv_heads == 0 && int64_t{shape.heads} * shape.head_size <= 1 << 24 &&
         (shape.experts == 0 ? shape.feed_forward > 0
                             : shape.expert_feed_forward > 0 && shape.active_experts > 0 &&
                                   shape.active_experts <= shape.experts);
}

// The header may give a period, in which the last layer has no window, or a flag for each layer.
std::vector<int> read_windows(const GgufModel& model, const ModelShape& shape) {
  std::vector<int> windows(static_cast<size_t>(shape.layers));
  const int usual_period = full_attention_period(shape.architecture);
  if (usual_period <= 1) return windows;
  const std::vector<double> pattern =
      model.metadata().numbers(shape.architecture + ".attention.sliding_window_pattern");
  const double period = pattern.size() == 1 ? pattern[0] : usual_period;
  for (int layer = 0; layer < shape.layers; ++layer) {
    const bool slides = pattern.size() > 1 ? pattern[layer % pattern.size()] != 0
                                           : std::fmod(layer + 1, period) != 0;
    windows[layer] = slides ? shape.sliding_window : 0;
  }
  return windows;
}

}  // namespace

const Tensor& require_tensor(const GgufModel& model, const std::string& name) {
  if (const Tensor* tensor = model.find(name)) return *tensor;
  throw Error("{} lacks the tensor {}. Download or convert it again.", model.path().string(), name);
}

Architecture read_architecture(const GgufModel& model) {
  const ModelShape shape = read_shape(model);
  const EngineFamily& family = require_engine_family(shape.architecture);
  if (!is_consistent(shape, model)) {
    throw Error(
        "{} is damaged or incomplete: its dimensions are missing or do not fit together. "
        "See them with 'llm-dyno model show'.",
        model.path().string());
  }
  require_engine_tensors(model, shape);
  const auto number = [&](std::string_view suffix, double fallback) {
    return static_cast<float>(model.metadata()
                                  .number(fmt::format("{}.{}", shape.architecture, suffix))
                                  .value_or(fallback));
  };
  const bool is_gemma = shape.architecture == "gemma3";
  const int score_size = is_gemma && shape.layers == kLargestGemmaLayers
                             ? shape.hidden / shape.heads
                             : shape.head_size;
  return {.shape = shape,
          .pairing = family.rotates_halves ? RopePairing::kHalves : RopePairing::kAdjacent,
          .activation = activation_of(shape.architecture),
          .normalizes_heads = family.normalizes_heads,
          .normalizes_branches = family.normalizes_branches,
          .has_sinks = family.has_sinks,
          .feed_forward_norm = family.feed_forward_norm,
          .norm_epsilon = number("attention.layer_norm_rms_epsilon", 1e-5),
          .attention_scale = number("attention.scale", 1 / std::sqrt(score_size)),
          .embedding_scale = is_gemma ? std::sqrt(static_cast<float>(shape.hidden)) : 1,
          .logit_cap = is_gemma ? number("final_logit_softcapping", 0) : 0,
          .windows = read_windows(model, shape),
          .window_rope_base = is_gemma ? number("rope.freq_base_swa", kGemmaWindowRopeBase) : 0};
}

}  // namespace dyno
