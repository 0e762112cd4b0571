#include "compute/engine/rope_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"

namespace dyno {
namespace {

using enum RopeSettings::Scaling;

// YaRN leaves alone the pairs that turn more often than this within the training context, slows
// those that turn less than once, and blends between.
constexpr double kYarnFastTurns = 32;
constexpr double kYarnSlowTurns = 1;

}  // namespace

RopeSettings read_rope_settings(const Metadata& metadata, const ModelShape& shape,
                                std::span<const float> factors) {
  const auto key = [&](std::string_view suffix) {
    return fmt::format("{}.{}", shape.architecture, suffix);
  };
  const auto number = [&](std::string_view suffix, double fallback) {
    return metadata.number(key(suffix)).value_or(fallback);
  };
  const double dimensions = number("rope.dimension_count", shape.head_size);
  const double base = number("rope.freq_base", 10000);
  if (!(dimensions >= 0 && dimensions <= shape.head_size && base > 0) ||
      (!factors.empty() && std::ssize(factors) != static_cast<int>(dimensions) / 2)) {
    throw Error("the model's RoPE settings do not fit its heads. Download or convert it again.");
  }
  const std::string_view scaling = metadata.text(key("rope.scaling.type")).value_or("linear");
  if (scaling != "none" && scaling != "linear" && scaling != "yarn") {
    throw Unavailable("our engine does not have the RoPE scaling '{}'", scaling);
  }
  double stretch = number("rope.scaling.factor", number("rope.scale_linear", 1));
  if (scaling == "none" || stretch <= 0) stretch = 1;
  return {.dimensions = static_cast<int>(dimensions),
          .base = base,
          .scaling = scaling == "yarn" ? kYarn : kLinear,
          .stretch = stretch,
          .trained_context =
              number("rope.scaling.original_context_length", number("context_length", 1)),
          .magnitude = number("rope.scaling.attn_factor", 1),
          .factors = factors};
}

RopeTable::RopeTable(const RopeSettings& settings) : magnitude_(settings.magnitude) {
  const double dimensions = settings.dimensions;
  const auto pair_that_turns = [&](double turns) {
    return dimensions / 2 * std::log(settings.trained_context / (2 * std::numbers::pi * turns)) /
           std::log(settings.base);
  };
  const double last_fast = std::max(0.0, std::floor(pair_that_turns(kYarnFastTurns)));
  const double first_slow = std::min(dimensions - 1, std::ceil(pair_that_turns(kYarnSlowTurns)));
  for (int pair = 0; pair < settings.dimensions / 2; ++pair) {
    double slowing = 1 / settings.stretch;
    // NTK raises the base until the slowest pair is stretched in full, and the fastest not at all.
    if (settings.scaling == kNtk) slowing = std::pow(slowing, pair / (dimensions / 2 - 1));
    if (settings.scaling == kYarn) {
      const double share = (pair - last_fast) / std::max(0.001, first_slow - last_fast);
      slowing = std::lerp(1.0, slowing, std::clamp(share, 0.0, 1.0));
    }
    frequencies_.push_back(std::pow(settings.base, -2 * pair / dimensions) * slowing /
                           (settings.factors.empty() ? 1 : settings.factors[pair]));
  }
  if (settings.scaling == kYarn && settings.stretch > 1) {
    magnitude_ *= 1 + 0.1 * std::log(settings.stretch);
  }
}

void RopeTable::angles(int position, float* target) const {
  for (int pair = 0; pair < pairs(); ++pair) {
    const double angle = position * frequencies_[pair];
    target[pair] = static_cast<float>(magnitude_ * std::cos(angle));
    target[pairs() + pair] = static_cast<float>(magnitude_ * std::sin(angle));
  }
}

}  // namespace dyno
