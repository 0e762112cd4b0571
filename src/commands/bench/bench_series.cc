#include "commands/bench/bench_series.h"

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

std::vector<std::vector<SpeedTest>> tests_of_each(const std::vector<BenchSubject>& subjects) {
  std::vector<std::vector<SpeedTest>> tests(subjects.size());
  std::transform(subjects.begin(), subjects.end(), tests.begin(),
                 [](const BenchSubject& subject) { return subject.workload.tests(); });
  return tests;
}

// Names the tests of `own` that differ from those of `other`, as in "pp8 and tg2".
std::string differing_tests(const std::vector<SpeedTest>& own,
                            const std::vector<SpeedTest>& other) {
  std::vector<std::string> names;
  for (size_t test = 0; test < own.size(); ++test) {
    if (own[test] != other[test] && std::count(names.begin(), names.end(), own[test].name()) == 0) {
      names.push_back(own[test].name());
    }
  }
  return join(names, " and ");
}

void withhold_if_garbage(const Result& baseline, const Result& candidate, Comparison& comparison) {
  if (comparison.confirmed || !(baseline.has_warning(WarningCode::kGarbage) ||
                                candidate.has_warning(WarningCode::kGarbage))) {
    return;
  }
  comparison.verdict = Verdict::kInconclusive;
  comparison.reason = "one side's answers are garbage, so its speed means nothing.";
}

}  // namespace

BenchSeries::BenchSeries(const std::vector<BenchSubject>& subjects,
                         const std::vector<int>& thread_counts, const RoundOptions& options)
    : subjects_(subjects),
      tests_by_subject_(tests_of_each(subjects)),
      cells_(cells_of(thread_counts, tests_by_subject_.front().size())),
      table_(describe_subjects(), cells_.size(), options) {}

std::vector<BenchSeries::Cell> BenchSeries::cells_of(const std::vector<int>& thread_counts,
                                                     size_t tests) {
  std::vector<Cell> cells;
  for (const int threads : thread_counts) {
    for (size_t test = 0; test < tests; ++test) cells.push_back({threads, test});
  }
  return cells;
}

SeriesTable::Subjects BenchSeries::describe_subjects() const {
  std::vector<Baselines> baselines(subjects_.size());
  std::transform(subjects_.begin(), subjects_.end(), baselines.begin(),
                 std::mem_fn(&BenchSubject::baselines));
  return {baselines,
          [this](size_t subject, size_t /*cell*/) { return subjects_[subject].is_running(); },
          [this](size_t left, size_t right, size_t cell) {
            const size_t test = cells_[cell].test;
            return tests_by_subject_[left][test] == tests_by_subject_[right][test];
          }};
}

// A subject that is out of time may have sat out the round.
std::optional<double> BenchSeries::speed_of(size_t subject, const Cell& cell, int round) const {
  const std::vector<Round>& rounds = subjects_[subject].rounds_by_threads.at(cell.threads);
  if (std::ssize(rounds) <= round) return std::nullopt;
  return rounds.back().tokens_per_second.at(cell.test);
}

void BenchSeries::add_round(int round) {
  for (size_t cell = 0; cell < cells_.size(); ++cell) {
    table_.add_round(cell, [&](size_t subject, std::optional<size_t> baseline) {
      const std::optional<double> own = speed_of(subject, cells_[cell], round);
      const std::optional<double> other = baseline ? speed_of(*baseline, cells_[cell], round) : 1;
      return own && other ? std::optional(*own / *other) : std::nullopt;
    });
  }
}

bool BenchSeries::wants_more(size_t subject) const {
  for (size_t cell = 0; cell < cells_.size(); ++cell) {
    if (table_.wants_more(subject, cell)) return true;
  }
  return false;
}

std::vector<Comparison> BenchSeries::judge(const Locate& locate) const {
  std::vector<Comparison> comparisons;
  for (size_t subject = 0; subject < subjects_.size(); ++subject) {
    for (size_t cell = 0; cell < cells_.size(); ++cell) {
      const auto result_of = [&](size_t index) -> Result& {
        return locate(index, cells_[cell].threads, cells_[cell].test);
      };
      std::optional<Comparison> comparison = table_.judge(subject, cell, result_of);
      const std::optional<Pairing> pairing = table_.pairing_of(subject, cell);
      if (!comparison || !pairing) continue;
      withhold_if_garbage(result_of(pairing->baseline), result_of(subject), *comparison);
      comparisons.push_back(*comparison);
    }
  }
  return comparisons;
}

std::vector<Advice> BenchSeries::notes_on_different_tests() const {
  std::vector<Advice> notes;
  for (size_t subject = 0; subject < subjects_.size(); ++subject) {
    // A subject runs or fails as a whole, so every cell has the same pairing.
    const std::optional<Pairing> pairing = table_.pairing_of(subject, 0);
    if (!pairing) continue;
    const std::vector<SpeedTest>& own = tests_by_subject_[subject];
    const std::vector<SpeedTest>& other = tests_by_subject_[pairing->baseline];
    if (own == other) continue;
    notes.push_back(
        {AdviceCode::kDifferentTests, subjects_[subject].label,
         fmt::format(
             "It has no verdict on {0}, because {1} ran {2}: each backend's tests are sized "
             "to its time budget. Pass --against {1}, or give -p and -n, to run the same "
             "tests on both.",
             differing_tests(own, other), subjects_[pairing->baseline].label,
             differing_tests(other, own))});
  }
  return notes;
}

}  // namespace dyno
