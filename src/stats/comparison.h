#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "stats/statistics.h"

// Decides whether a candidate is faster than a baseline. docs/comparing.md gives the reasoning.
namespace dyno {

enum class Verdict { kSlower, kFaster, kInconclusive, kSame };

std::string_view verdict_name(Verdict verdict);
// An unknown name is read as inconclusive.
Verdict parse_verdict(std::string_view name);

// A change in speed smaller than this counts as "same".
inline constexpr double kDefaultThreshold = 0.03;

// A shared machine's speed may move by this much between two runs, which the samples of neither run
// can show. Unpaired intervals are widened by it.
inline constexpr double kBetweenRunsAllowance = 0.2;

struct Comparison {
  std::string test{};
  std::string baseline{};   // The id of the baseline's result.
  std::string candidate{};  // The id of the candidate's result.
  double ratio = 1;         // The candidate's speed over the baseline's.
  std::optional<Interval> interval{};
  Verdict verdict = Verdict::kInconclusive;
  std::string reason{};  // Why the verdict is inconclusive, if it is.
  double threshold = kDefaultThreshold;
  int rounds = 0;  // The number of rounds that the verdict rests on.
  bool paired = true;
  // The candidate looked slower, was measured again on fresh rounds, and was slower in those too.
  bool confirmed = false;
  // The verdict has no bearing on the exit code or on saving a baseline. Only the run that makes a
  // comparison needs to know this, so it is not stored.
  bool is_advisory = false;

  bool looks_slower() const { return ratio < 1 / (1 + threshold); }
};

// Judges each round's ratio of speeds. `rows` is the number of comparisons in the table. Alpha is
// divided by it (Bonferroni), so that all their intervals hold together 95% of the time.
Comparison compare_paired(const std::vector<double>& ratios, double threshold, int rows);

// Judges the speeds of two separate runs.
Comparison compare_unpaired(const std::vector<double>& baseline,
                            const std::vector<double>& candidate, double threshold, int rows);

}  // namespace dyno
