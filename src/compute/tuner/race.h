#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "dyno/tuner.h"

namespace dyno {

// A plan replaces the heuristic only if its time is under this share of the heuristic's.
inline constexpr double kWinningShare = 0.97;

// The race has no clock of its own, so that it can be tested on invented times.
struct RaceLimits {
  std::function<double()> elapsed_seconds;
  // After this time the race takes only the samples that it needs to reach a decision.
  double wanted_seconds;
  // At this time the race gives up.
  double max_seconds;

  bool is_over() const { return elapsed_seconds() >= max_seconds; }
};

// Checks each candidate's answer, finds the fastest correct one by successive halving, and times it
// against the heuristic on fresh samples. It returns nothing if time runs out first. It throws if
// the heuristic fails; any other plan that fails is dropped with a warning.
std::optional<Finding> race(const Trial& trial, const RaceLimits& limits,
                            std::vector<std::string>& warnings);

struct Audit {
  Plan best;
  // The speed of the chosen plan over that of the best one.
  double share_of_best;
};

// Measures how good a race's choice was. It finds the best plan with many more samples than a race
// can afford, and then times the chosen plan against it on fresh ones.
Audit audit(const Trial& trial, const Plan& chosen);

}  // namespace dyno
