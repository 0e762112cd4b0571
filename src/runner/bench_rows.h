#pragma once

#include "runner/contender.h"
#include "runner/rounds.h"

namespace dyno {

// The speeds of a `bench` run as series, which say how many rounds are needed and give the
// verdicts. Backends of one kind are compared with the first of them, if they run the same tests.
class BenchRows {
 public:
  // Finds a contender's result for a thread count and the index of a test.
  using Locate = std::function<Result&(const Contender&, int threads, size_t test)>;

  BenchRows(const std::vector<Contender>& contenders, const std::vector<int>& thread_counts,
            size_t tests, const RoundOptions& options);

  int planned_rounds() const { return planned_rounds_; }

  // After the round of this number, counted from 0.
  void add_round(int round);
  // Ends the rows that the contender is part of, but for their confirmations.
  void cut_short(const Contender& contender);
  bool want_more_of(const Contender& contender) const;

  // Also warns on each result that is less precise than was asked.
  std::vector<Comparison> judge(const Locate& locate) const;

 private:
  struct Row {
    const Contender* baseline;  // Null for a speed that is compared with nothing.
    const Contender* candidate;
    int threads;
    size_t test;
    Series series;
    int rounds_without_value;

    bool has(const Contender& contender) const {
      return candidate == &contender || baseline == &contender;
    }
    bool is_running() const {
      return candidate->is_running() && (baseline == nullptr || baseline->is_running());
    }
  };

  RoundOptions options_;
  int planned_rounds_ = 0;
  std::vector<Row> rows_;
};

}  // namespace dyno
