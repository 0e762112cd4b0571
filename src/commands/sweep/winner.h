#pragma once

#include <optional>
#include <vector>

#include "results/result.h"

namespace dyno::sweep {

// The best result in one row of a sweep's matrix. Cells run one after another and are not paired,
// so this is a weaker claim than bench's verdicts.
struct Winner {
  const Result* result;
  const Result* runner_up = nullptr;
  // This says how much faster it is than the runner-up, as a share. It is absent without one.
  std::optional<double> lead{};
  // The lead is under the default threshold, or the two results' samples overlap.
  bool is_close = false;
};

// Ranks speeds or times of one test. There is no winner among evaluations, among results without a
// value, or if any result was disturbed.
std::optional<Winner> find_winner(std::vector<const Result*> results);

}  // namespace dyno::sweep
