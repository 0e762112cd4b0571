#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "measure/pairing.h"
#include "measure/rounds.h"
#include "stats/series.h"

namespace dyno {

// Holds a Series for each subject and test of a run. The series say how many rounds are needed, and
// give the verdicts. Subjects and tests are the caller's indices.
//
// Primary comparisons share alpha only among themselves, and set the number of rounds if there are
// any. Advisory ones therefore cannot widen their intervals.
class SeriesTable {
 public:
  struct Subjects {
    std::vector<Baselines> baselines;  // There is one entry for each subject.
    // It is asked anew each time, so a baseline that fails in any round gives way to the next.
    std::function<bool(size_t subject, size_t test)> is_running;
    // Budgets can give two subjects tests of different sizes, which cannot be compared. Without
    // this function, all subjects run the same tests.
    std::function<bool(size_t left, size_t right, size_t test)> run_same_test{};
  };

  // Gives the latest round's speed of `subject` over that of `baseline`, or without a baseline its
  // own measurement. It gives nothing if the round had no value.
  using RoundValue =
      std::function<std::optional<double>(size_t subject, std::optional<size_t> baseline)>;
  // Finds a subject's result for the test that is being judged.
  using Locate = std::function<Result&(size_t subject)>;

  SeriesTable(Subjects subjects, size_t tests, const RoundOptions& options);

  int planned_rounds() const { return planned_rounds_; }

  // Gives the subject's first choice of baseline that is still running this test.
  std::optional<Pairing> pairing_of(size_t subject, size_t test) const;

  void add_round(size_t test, const RoundValue& value_of);
  // Ends every series that the subject is part of, except for confirmations of a slowdown.
  void cut_short(size_t subject);
  // Whether a series that has begun needs another round of this subject and test.
  bool wants_more(size_t subject, size_t test) const;

  // Gives the rounds that the subject's unfinished comparisons need for a verdict, or 0 if it is in
  // none.
  int min_rounds_for_verdict(size_t subject) const;

  // Gives the subject's verdict, if it has one. It also adds a warning to the subject's result if
  // that is less precise than was asked.
  std::optional<Comparison> judge(size_t subject, size_t test, const Locate& locate) const;

 private:
  struct Row {
    size_t subject;
    std::optional<Pairing> pairing;  // A row without one holds the subject's own measurements.
    Series series;
    int rounds_without_value = 0;

    bool involves(size_t other) const {
      return subject == other || (pairing && pairing->baseline == other);
    }
  };

  bool can_compare(size_t subject, size_t baseline, size_t test) const;
  bool is_primary(size_t subject, const Pairing& pairing) const;
  bool is_running(const Row& row, size_t test) const;
  bool is_in_use(const Row& row, size_t test) const;
  void add_comparison_rows(size_t subject, int primary_rows, int all_rows);

  Subjects subjects_;
  RoundOptions options_;
  int planned_rounds_ = 0;
  std::vector<std::vector<Row>> rows_by_test_;
};

}  // namespace dyno
