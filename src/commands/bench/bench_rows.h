#pragma once

#include "commands/bench/subject.h"
#include "measure/rounds.h"

namespace dyno {

// The speeds of a `bench` run as series, which say how many rounds are needed and give the
// verdicts. Backends of one kind are compared with the first of them, if they run the same tests.
class BenchRows {
 public:
  // Finds a subject's result for a thread count and the index of a test.
  using Locate = std::function<Result&(const BenchSubject&, int threads, size_t test)>;

  BenchRows(const std::vector<BenchSubject>& subjects, const std::vector<int>& thread_counts,
            size_t tests, const RoundOptions& options);

  int planned_rounds() const { return planned_rounds_; }

  // After the round of this number, counted from 0.
  void add_round(int round);
  // Ends the rows that the subject is part of, but for their confirmations.
  void cut_short(const BenchSubject& subject);
  bool want_more_of(const BenchSubject& subject) const;

  // Also warns on each result that is less precise than was asked.
  std::vector<Comparison> judge(const Locate& locate) const;

 private:
  struct Row {
    const BenchSubject* baseline;  // Null for a speed that is compared with nothing.
    const BenchSubject* candidate;
    int threads;
    size_t test;
    Series series;
    int rounds_without_value;

    bool has(const BenchSubject& subject) const {
      return candidate == &subject || baseline == &subject;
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
