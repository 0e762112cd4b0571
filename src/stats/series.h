#pragma once

#include <optional>
#include <vector>

#include "stats/comparison.h"

// Decides when one row of a table has had enough rounds. There is no clock in here.
namespace dyno {

struct SamplingRule {
  int rounds = 6;
  // If set, sampling goes on until the interval is within this share of the median.
  std::optional<double> precision{};
  double threshold = kDefaultThreshold;
  // The number of comparisons in the table. Alpha is divided by it (Bonferroni).
  int rows = 1;
  // If set, a row that looks slower is measured again, and only the fresh rounds decide it.
  bool confirms = false;
};

// Gives six for a table without comparisons. Otherwise it gives enough rounds that one outlier
// cannot hide a change.
int default_rounds(int compared_rows);

// The samples of one row. A series stops after a set number of rounds, or at a set precision. It
// never stops because it has reached a verdict, since such peeking inflates the false alarm rate.
class Series {
 public:
  explicit Series(const SamplingRule& rule) : rule_(rule) {}

  // Adds one round's measurement or, for a comparison, its ratio of speeds. A finished series
  // ignores it.
  void add(double value);
  // Ends the series because time has run out. The confirmation of a slowdown still goes on.
  void cut_short();

  bool wants_more() const { return !finished_; }
  bool is_empty() const { return first_.empty(); }
  bool is_precise() const;
  // With fewer rounds than this there is no interval, and so no verdict.
  int min_rounds_for_verdict() const { return min_samples(kAlpha / rule_.rows, 0); }

  // The series must not be empty.
  Comparison comparison() const;

 private:
  void advance();

  SamplingRule rule_;
  std::vector<double> first_;
  // The confirmation's samples are judged alone, so that bad luck in the first set does not count.
  std::vector<double> second_;
  bool confirming_ = false;
  bool cut_short_ = false;
  bool finished_ = false;
};

}  // namespace dyno
