#pragma once

#include <functional>
#include <vector>

#include "commands/bench/subject.h"
#include "measure/series_table.h"

namespace dyno {

// Feeds the speeds of a `bench` run into a SeriesTable, which has a test for each thread count and
// speed test. It must be made again if the subjects' workloads change.
class BenchSeries {
 public:
  // Finds a subject's speed. `test` is an index into the subject's Workload::tests().
  using Locate = std::function<Result&(size_t subject, int threads, size_t test)>;

  BenchSeries(const std::vector<BenchSubject>& subjects, const std::vector<int>& thread_counts,
              const RoundOptions& options);
  BenchSeries(const BenchSeries&) = delete;
  BenchSeries& operator=(const BenchSeries&) = delete;

  int planned_rounds() const { return table_.planned_rounds(); }

  // Takes the speeds of the round that has just ended. Rounds count from 0.
  void add_round(int round);
  void cut_short(size_t subject) { table_.cut_short(subject); }
  bool wants_more(size_t subject) const;
  int min_rounds_for_verdict(size_t subject) const {
    return table_.min_rounds_for_verdict(subject);
  }

  // Gives the verdicts, and adds a warning to each speed that is less precise than was asked.
  std::vector<Comparison> judge(const Locate& locate) const;
  // Explains each pair that lacks a verdict because budgets gave the two different tests.
  std::vector<Advice> notes_on_different_tests() const;

 private:
  struct Cell {
    int threads;
    size_t test;
  };

  static std::vector<Cell> cells_of(const std::vector<int>& thread_counts, size_t tests);
  SeriesTable::Subjects describe_subjects() const;
  std::optional<double> speed_of(size_t subject, const Cell& cell, int round) const;

  const std::vector<BenchSubject>& subjects_;
  std::vector<std::vector<SpeedTest>> tests_by_subject_;
  std::vector<Cell> cells_;  // The table's tests are indices into these.
  SeriesTable table_;
};

}  // namespace dyno
