#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "stats/statistics.h"

// Whether a candidate is faster than a baseline. docs/comparing.md gives the reasoning.
namespace dyno {

enum class Verdict { kSlower, kFaster, kInconclusive, kSame };

std::string_view verdict_name(Verdict verdict);
Verdict parse_verdict(std::string_view name);  // One that is not known is inconclusive.

inline constexpr double kDefaultThreshold = 0.03;

// What a shared machine's speed may move by between runs, which no run's own samples can show.
inline constexpr double kBetweenRunsAllowance = 0.2;

struct Comparison {
  std::string test{};
  std::string baseline{};  // The ids of two results.
  std::string candidate{};
  double ratio = 1;  // Above 1 is faster.
  std::optional<Interval> interval{};
  Verdict verdict = Verdict::kInconclusive;
  std::string reason{};  // Why it is inconclusive.
  double threshold = kDefaultThreshold;
  int rounds = 0;  // That the verdict rests on.
  bool paired = true;
  bool confirmed = false;  // Slower, on fresh rounds that were run because it looked so.

  bool looks_slower() const { return ratio < 1 / (1 + threshold); }
};

// From each round's ratio of speeds. The intervals of `rows` such comparisons hold all together
// 95% of the time.
Comparison compare_paired(const std::vector<double>& ratios, double threshold, int rows);

// From the speeds of two separate runs.
Comparison compare_unpaired(const std::vector<double>& baseline,
                            const std::vector<double>& candidate, double threshold, int rows);

}  // namespace dyno
