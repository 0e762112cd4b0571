#pragma once

#include "runner/contender.h"
#include "runner/rounds.h"

namespace dyno {

// The speeds of a `bench` run as series, which say how many rounds are needed and give the
// verdicts. Backends of one kind are compared with the first of them.
class BenchRows {
 public:
  // Finds a contender's result for a thread count and the index of a test.
  using Locate = std::function<Result&(const Contender&, int threads, size_t test)>;

  BenchRows(const std::vector<Contender>& contenders, const std::vector<int>& thread_counts,
            size_t tests, const RoundOptions& options);

  int planned_rounds() const { return planned_rounds_; }

  // After a round in which every running contender has had its turns.
  void add_round();
  void cut_short();
  bool want_more() const;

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

    bool is_running() const {
      return candidate->is_running() && (baseline == nullptr || baseline->is_running());
    }
  };

  RoundOptions options_;
  int planned_rounds_ = 0;
  std::vector<Row> rows_;
};

}  // namespace dyno
