#include "commands/sweep/winner.h"

#include <algorithm>
#include <functional>

namespace dyno::sweep {
namespace {

bool is_cost(const Result& result) {
  return is_time(result.unit) || result.unit == Unit::kJoulesPerToken;
}

double speed_of(const Result* result) {
  const double value = result->value.value_or(0);
  return is_cost(*result) ? 1 / value : value;
}

// A rate's samples lie above the runner-up's when the lead is clear, and a time's lie below.
bool samples_overlap(const Result& best, const Result& second) {
  if (best.samples.empty() || second.samples.empty()) return false;
  const Result& higher = is_cost(best) ? second : best;
  const Result& lower = is_cost(best) ? best : second;
  return *std::min_element(higher.samples.begin(), higher.samples.end()) <=
         *std::max_element(lower.samples.begin(), lower.samples.end());
}

}  // namespace

std::optional<Winner> find_winner(std::vector<const Result*> results) {
  if (std::any_of(results.begin(), results.end(), std::mem_fn(&Result::is_disturbed))) {
    return std::nullopt;
  }
  std::erase_if(results, [](const Result* result) {
    return !result->value || result->kind == ResultKind::kEval || result->test == FixedTest::kPower;
  });
  if (results.empty()) return std::nullopt;
  if (results.size() == 1) return Winner{results[0]};
  std::stable_sort(results.begin(), results.end(), [](const Result* left, const Result* right) {
    return speed_of(left) > speed_of(right);
  });
  const double lead = speed_of(results[0]) / speed_of(results[1]) - 1;
  return Winner{results[0], results[1], lead,
                lead < kDefaultThreshold || samples_overlap(*results[0], *results[1])};
}

}  // namespace dyno::sweep
