#include "compute/engine/rope_table.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace dyno {
namespace {

// YaRN does not slow a pair that turns more often than this within the training context.
constexpr double kYarnFastTurns = 32;
// YaRN slows in full a pair that turns less often than this, and blends between the two limits.
constexpr double kYarnSlowTurns = 1;

}  // namespace

RopeTable::RopeTable(const RopeSettings& settings, std::span<const float> factors)
    : magnitude_(settings.magnitude) {
  using enum RopeSettings::Scaling;
  const bool has_factors = settings.uses_frequency_factors && !factors.empty();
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
                           (has_factors ? factors[pair] : 1));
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
