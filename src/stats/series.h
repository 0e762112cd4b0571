#pragma once

#include "stats/comparison.h"

// When one row of a table has had enough rounds. There is no clock in here.
namespace dyno {

struct SamplingRule {
  int rounds = 6;
  std::optional<double>
      precision{};  // Go on until the interval is within this share of the median.
  double threshold = kDefaultThreshold;
  int rows = 1;           // That share the chance of a miss.
  bool confirms = false;  // A row that looks slower is measured again.
};

// Six, or for a table of comparisons enough that one wild round cannot hide a change.
int default_rounds(int compared_rows);

// It stops after a set number of rounds or on precision, never on reaching a verdict, which would
// give chance many tries.
class Series {
 public:
  explicit Series(const SamplingRule& rule) : rule_(rule) {}

  // One round's measurement or, for a comparison, its ratio of speeds. Ignored once finished.
  void add(double value);
  // Time has run out. Only a confirmation goes on.
  void cut_short();

  bool wants_more() const { return !finished_; }
  bool is_empty() const { return first_.empty(); }
  bool is_precise() const;

  // Not for an empty series.
  Comparison comparison() const;

 private:
  void advance();

  SamplingRule rule_;
  std::vector<double> first_;
  std::vector<double> second_;  // Judged alone, so that the first's bad luck counts for nothing.
  bool confirming_ = false;
  bool cut_short_ = false;
  bool finished_ = false;
};

}  // namespace dyno
