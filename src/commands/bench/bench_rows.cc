#include "commands/bench/bench_rows.h"

#include <algorithm>
#include <set>

namespace dyno {
namespace {

// The first of the candidate's kind, unless that is the candidate itself. One with the plug-in
// comes straight after its twin without.
const BenchSubject* baseline_of(const BenchSubject& candidate,
                                const std::vector<BenchSubject>& subjects) {
  if (candidate.backend->uses_plugin()) return &candidate - 1;
  for (const BenchSubject& other : subjects) {
    if (&other == &candidate) break;
    if (other.backend->kind() == candidate.backend->kind()) return &other;
  }
  return nullptr;
}

}  // namespace

BenchRows::BenchRows(const std::vector<BenchSubject>& subjects,
                     const std::vector<int>& thread_counts, size_t tests,
                     const RoundOptions& options)
    : options_(options) {
  std::vector<std::pair<const BenchSubject*, const BenchSubject*>> pairs;
  std::set<const BenchSubject*> paired;
  for (const BenchSubject& candidate : subjects) {
    const BenchSubject* baseline = baseline_of(candidate, subjects);
    if (baseline == nullptr || !baseline->is_running() || !candidate.is_running()) continue;
    if (baseline->workload.tests() != candidate.workload.tests()) continue;
    pairs.emplace_back(baseline, &candidate);
    paired.insert({baseline, &candidate});
  }
  const SamplingRule shared =
      options.rule(static_cast<int>(pairs.size() * thread_counts.size() * tests));
  planned_rounds_ = shared.rounds;
  for (const BenchSubject& subject : subjects) {
    if (!paired.contains(&subject)) pairs.emplace_back(nullptr, &subject);
  }
  // Beside a saved baseline, two other builds are only there to be looked at.
  const bool has_saved_baseline = subjects.front().role == Role::kSavedBaseline;
  for (const auto& [baseline, candidate] : pairs) {
    SamplingRule rule = shared;
    if (baseline == nullptr) rule.rows = 1;
    rule.confirms = options.gates && baseline != nullptr &&
                    (!has_saved_baseline || baseline == &subjects.front());
    for (const int threads : thread_counts) {
      for (size_t test = 0; test < tests; ++test) {
        rows_.push_back({baseline, candidate, threads, test, Series(rule), 0});
      }
    }
  }
}

void BenchRows::add_round(int round) {
  for (Row& row : rows_) {
    if (!row.is_running()) continue;
    const auto speed = [&](const BenchSubject& subject) -> std::optional<double> {
      const std::vector<Round>& rounds = subject.rounds_by_threads.at(row.threads);
      if (std::ssize(rounds) <= round) return std::nullopt;
      return rounds.back().tokens_per_second.at(row.test);
    };
    const std::optional<double> before = row.baseline == nullptr ? 1 : speed(*row.baseline);
    if (before && speed(*row.candidate)) {
      row.series.add(*speed(*row.candidate) / *before);
    } else {
      ++row.rounds_without_value;
    }
  }
}

void BenchRows::cut_short(const BenchSubject& subject) {
  for (Row& row : rows_) {
    if (row.has(subject)) row.series.cut_short();
  }
}

bool BenchRows::want_more_of(const BenchSubject& subject) const {
  return std::any_of(rows_.begin(), rows_.end(), [&](const Row& row) {
    // Rounds that gave no value are not made up for without end.
    return row.has(subject) && row.is_running() && row.series.wants_more() &&
           !row.series.is_empty() && 2 * row.rounds_without_value < planned_rounds_;
  });
}

std::vector<Comparison> BenchRows::judge(const Locate& locate) const {
  std::vector<Comparison> comparisons;
  for (const Row& row : rows_) {
    if (!row.is_running() || row.series.is_empty()) continue;
    Result& candidate = locate(*row.candidate, row.threads, row.test);
    if (!row.series.wants_more() && !row.series.is_precise()) {
      candidate.warnings.push_back(options_.precision_warning());
    }
    if (row.baseline == nullptr) continue;
    comparisons.push_back(comparing(row.series.comparison(),
                                    locate(*row.baseline, row.threads, row.test), candidate));
  }
  return comparisons;
}

}  // namespace dyno
