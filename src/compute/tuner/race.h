#pragma once

#include "dyno/tuner.h"

namespace dyno {

// A challenger's time must be under this share of the heuristic's.
inline constexpr double kWinningShare = 0.97;

// The race has no clock of its own, so it is tested on invented times.
struct RaceLimits {
  std::function<double()> elapsed_seconds;
  double wanted_seconds;  // Beyond this it takes only the fewest samples that can decide.
  double most_seconds;
};

// Checks every candidate, runs the correct ones round-robin with early cuts, and sets the best
// against the heuristic on fresh samples. Nothing if time ran out first. Throws if the heuristic
// fails; a challenger that does is dropped with a warning.
std::optional<Finding> race(const Trial& trial, const RaceLimits& limits,
                            std::vector<std::string>& warnings);

// The speed of `chosen` over that of the best of all the candidates, which is found with no cuts
// and then paired with it afresh.
struct Audit {
  Plan best;
  double share_of_best;
};
Audit audit(const Trial& trial, const Plan& chosen);

}  // namespace dyno
