#include "engine/architecture.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

struct Family {
  std::string_view name;
  RopePairing pairing;
  bool normalizes_heads;
};

constexpr Family kFamilies[] = {
    {"llama", RopePairing::kAdjacent, false},
    {"qwen2", RopePairing::kHalves, false},
    {"qwen3", RopePairing::kHalves, true},
    {"qwen3moe", RopePairing::kHalves, true},
};

const Family& find_family(const std::string& name) {
  std::vector<std::string> names;
  for (const Family& family : kFamilies) {
    if (family.name == name) return family;
    names.emplace_back(family.name);
  }
  throw Unavailable(
      "our engine does not run the {} architecture (it runs {}). Use --backend "
      "llama-bench for this model.",
      name, join(names, ", "));
}

bool is_consistent(const ModelShape& shape) {
  return shape.layers > 0 && shape.hidden > 0 && shape.vocabulary > 0 && shape.head_size > 0 &&
         shape.heads > 0 && shape.kv_heads > 0 && shape.heads % shape.kv_heads == 0 &&
         int64_t{shape.heads} * shape.head_size <= 1 << 24 &&
         (shape.experts == 0 ? shape.feed_forward > 0
                             : shape.expert_feed_forward > 0 && shape.active_experts > 0 &&
                                   shape.active_experts <= shape.experts);
}

}  // namespace

Architecture read_architecture(const GgufModel& model) {
  const ModelShape shape = read_shape(model);
  const Family& family = find_family(shape.architecture);
  if (!is_consistent(shape)) {
    throw Error(
        "{} is damaged or incomplete: its dimensions are missing or do not fit together. "
        "See them with 'llm-dyno model show'.",
        model.path().string());
  }
  const auto number = [&](std::string_view suffix, double fallback) {
    return static_cast<float>(
        model.metadata().number(fmt::format("{}.{}", family.name, suffix)).value_or(fallback));
  };
  return {.shape = shape,
          .pairing = family.pairing,
          .normalizes_heads = family.normalizes_heads,
          .norm_epsilon = number("attention.layer_norm_rms_epsilon", 1e-5),
          .attention_scale = number("attention.scale", 1 / std::sqrt(shape.head_size))};
}

}  // namespace dyno
