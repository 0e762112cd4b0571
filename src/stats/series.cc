#include "stats/series.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace dyno {
namespace {

// A series gives up on its precision after this many rounds.
constexpr int kMaxRefiningRounds = 1000;
// Few rows need a confirmation, so it can afford this multiple of the planned rounds.
constexpr int kConfirmingFactor = 3;

}  // namespace

int default_rounds(int compared_rows) {
  if (compared_rows == 0) return min_samples(kAlpha, 0);
  // The count is even, so that each side goes first equally often.
  return round_up(min_samples(kAlpha / compared_rows, 1), 2);
}

void Series::add(double value) {
  if (finished_) return;
  (confirming_ ? second_ : first_).push_back(value);
  advance();
}

void Series::cut_short() {
  cut_short_ = true;
  if (!finished_) advance();
}

bool Series::is_precise() const {
  if (!rule_.precision) return true;
  const std::vector<double>& values = confirming_ ? second_ : first_;
  const std::optional<Interval> interval = median_interval(values, kAlpha / rule_.rows);
  if (!interval) return false;
  const double centre = median(values);
  return std::max(interval->high - centre, centre - interval->low) <= *rule_.precision * centre;
}

void Series::advance() {
  const int64_t count = std::ssize(confirming_ ? second_ : first_);
  // However few rounds were asked for, a confirmation has enough to fail the run.
  const int64_t confirming_rounds = std::max<int64_t>(
      {int64_t{kConfirmingFactor} * rule_.rounds, default_rounds(rule_.rows), std::ssize(first_)});
  if (confirming_ ? count < confirming_rounds : count < rule_.rounds && !cut_short_) return;
  if (!cut_short_ && count < kMaxRefiningRounds && !is_precise()) return;
  if (rule_.confirms && !confirming_ && count > 0) {
    confirming_ = compare_paired(first_, rule_.threshold, rule_.rows).looks_slower();
    if (confirming_) return;
  }
  finished_ = true;
}

Comparison Series::comparison() const {
  const bool measured_again = confirming_ && finished_;
  Comparison result =
      compare_paired(measured_again ? second_ : first_, rule_.threshold, rule_.rows);
  if (!rule_.confirms || result.verdict != Verdict::kSlower) return result;
  result.confirmed = measured_again;
  if (!measured_again) {
    result.verdict = Verdict::kInconclusive;
    result.reason = "it looks slower, but the run ended before that was confirmed. Run it again.";
  }
  return result;
}

}  // namespace dyno
