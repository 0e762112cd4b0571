#include "measure/series_table.h"

#include <algorithm>
#include <set>

namespace dyno {

SeriesTable::SeriesTable(Subjects subjects, size_t tests, const RoundOptions& options)
    : subjects_(std::move(subjects)), options_(options), rows_by_test_(tests) {
  const size_t count = subjects_.baselines.size();
  int primary_rows = 0;
  int all_rows = 0;
  std::set<size_t> in_primary_pair;
  for (size_t subject = 0; subject < count; ++subject) {
    for (size_t test = 0; test < tests; ++test) {
      const std::optional<Pairing> pairing = pairing_of(subject, test);
      if (!pairing || !can_compare(subject, pairing->baseline, test)) continue;
      ++all_rows;
      if (!is_primary(subject, *pairing)) continue;
      ++primary_rows;
      in_primary_pair.insert({subject, pairing->baseline});
    }
  }
  planned_rounds_ =
      options.rounds.value_or(default_rounds(primary_rows > 0 ? primary_rows : all_rows));
  for (size_t subject = 0; subject < count; ++subject) {
    add_comparison_rows(subject, primary_rows, all_rows);
    // In a primary pair --precision is about the ratio. Elsewhere it is about each figure too.
    if (in_primary_pair.contains(subject)) continue;
    const Series own({.rounds = planned_rounds_, .precision = options.precision});
    for (std::vector<Row>& rows : rows_by_test_) rows.push_back({subject, std::nullopt, own});
  }
}

// Every possible baseline gets a series from the start, so that the next one has all its rounds if
// an earlier one fails.
void SeriesTable::add_comparison_rows(size_t subject, int primary_rows, int all_rows) {
  for (Pairing pairing : subjects_.baselines[subject]) {
    if (!is_primary(subject, pairing)) pairing.role = PairingRole::kAdvisory;
    const Series series(
        {.rounds = planned_rounds_,
         .precision = options_.precision,
         .threshold = options_.threshold,
         .rows = std::max(1, pairing.role == PairingRole::kAdvisory ? all_rows : primary_rows),
         .confirms = options_.gates && pairing.role == PairingRole::kGating});
    for (size_t test = 0; test < rows_by_test_.size(); ++test) {
      if (can_compare(subject, pairing.baseline, test)) {
        rows_by_test_[test].push_back({subject, pairing, series});
      }
    }
  }
}

bool SeriesTable::can_compare(size_t subject, size_t baseline, size_t test) const {
  return !subjects_.run_same_test || subjects_.run_same_test(subject, baseline, test);
}

// Two subjects that have only some of their tests in common get advisory verdicts on those.
bool SeriesTable::is_primary(size_t subject, const Pairing& pairing) const {
  if (pairing.role == PairingRole::kAdvisory) return false;
  for (size_t test = 0; test < rows_by_test_.size(); ++test) {
    if (!can_compare(subject, pairing.baseline, test)) return false;
  }
  return true;
}

std::optional<Pairing> SeriesTable::pairing_of(size_t subject, size_t test) const {
  if (!subjects_.is_running(subject, test)) return std::nullopt;
  for (const Pairing& pairing : subjects_.baselines[subject]) {
    if (subjects_.is_running(pairing.baseline, test)) return pairing;
  }
  return std::nullopt;
}

bool SeriesTable::is_running(const Row& row, size_t test) const {
  return subjects_.is_running(row.subject, test) &&
         (!row.pairing || subjects_.is_running(row.pairing->baseline, test));
}

bool SeriesTable::is_in_use(const Row& row, size_t test) const {
  if (!row.pairing) return is_running(row, test);
  const std::optional<Pairing> current = pairing_of(row.subject, test);
  return current && current->baseline == row.pairing->baseline;
}

void SeriesTable::add_round(size_t test, const RoundValue& value_of) {
  for (Row& row : rows_by_test_[test]) {
    if (!is_running(row, test)) continue;
    const std::optional<double> value =
        value_of(row.subject, row.pairing ? std::optional(row.pairing->baseline) : std::nullopt);
    if (value) {
      row.series.add(*value);
    } else {
      ++row.rounds_without_value;
    }
  }
}

void SeriesTable::cut_short(size_t subject) {
  for (std::vector<Row>& rows : rows_by_test_) {
    for (Row& row : rows) {
      if (row.involves(subject)) row.series.cut_short();
    }
  }
}

bool SeriesTable::wants_more(size_t subject, size_t test) const {
  const std::vector<Row>& rows = rows_by_test_[test];
  return std::any_of(rows.begin(), rows.end(), [&](const Row& row) {
    // Rounds that gave no value are made up for, until they number half of the planned ones.
    return row.involves(subject) && row.series.wants_more() && !row.series.is_empty() &&
           2 * row.rounds_without_value < planned_rounds_ && is_in_use(row, test);
  });
}

int SeriesTable::min_rounds_for_verdict(size_t subject) const {
  int rounds = 0;
  for (size_t test = 0; test < rows_by_test_.size(); ++test) {
    for (const Row& row : rows_by_test_[test]) {
      if (row.pairing && row.involves(subject) && row.series.wants_more() &&
          !row.series.is_empty() && is_in_use(row, test)) {
        rounds = std::max(rounds, row.series.min_rounds_for_verdict());
      }
    }
  }
  return rounds;
}

std::optional<Comparison> SeriesTable::judge(size_t subject, size_t test,
                                             const Locate& locate) const {
  std::optional<Comparison> comparison;
  for (const Row& row : rows_by_test_[test]) {
    if (row.subject != subject || row.series.is_empty() || !is_in_use(row, test)) continue;
    Result& result = locate(subject);
    if (!row.series.wants_more() && !row.series.is_precise() &&
        !result.has_warning(WarningCode::kImprecise)) {
      result.warnings.push_back(options_.precision_warning());
    }
    if (!row.pairing) continue;
    comparison = comparing(row.series.comparison(), locate(row.pairing->baseline), result);
    comparison->is_advisory = row.pairing->role == PairingRole::kAdvisory;
  }
  return comparison;
}

}  // namespace dyno
