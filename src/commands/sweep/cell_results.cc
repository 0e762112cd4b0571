#include "commands/sweep/cell_results.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace dyno::sweep {
namespace {

// A list in the environment's flags gives several speeds for one test.
std::set<std::string> settings_that_differ(const std::vector<Result>& results) {
  std::set<std::string> keys;
  for (const Result& one : results) {
    for (const Result& other : results) {
      if (!one.is_engine_speed() || one.test != other.test || one.depth != other.depth) continue;
      for (const auto& [key, value] : one.settings) {
        if (!other.settings.contains(key) || other.settings.at(key) != value) keys.insert(key);
      }
    }
  }
  return keys;
}

void name_repeated_tests(std::vector<Result>& results) {
  const std::set<std::string> keys = settings_that_differ(results);
  for (Result& result : results) {
    for (const std::string& key : keys) {
      const std::string before = result.settings.text(setting_key::kVariant);
      result.settings.set(setting_key::kVariant,
                          fmt::format("{}{}{}-{}", before, before.empty() ? "" : " ", key,
                                      property_text(result.settings, key)));
    }
  }
}

}  // namespace

LogFailure missed_deadline(const Cell& cell) {
  return {cause::kTimeout, fmt::format("it did not finish within {} s, and was stopped. "
                                       "If it is only slow, raise deadline_secs.",
                                       cell.deadline_seconds())};
}

Result unstarted_result(const Cell& cell, const TestName& test, Status status,
                        const std::string& reason) {
  Result result{.kind = ResultKind::kBench,
                .backend = cell.environment->backend.kind,
                .test = test,
                .depth = cell.name.depth,
                .status = status,
                .reason = reason,
                .unit = Unit::kTokensPerSecond};
  cell.name.apply(result);
  return result;
}

Result failed_result(const Cell& cell, const TestName& test, const LogFailure& failure) {
  Result result = unstarted_result(
      cell, test, failure.cause == cause::kTimeout ? Status::kTimeout : Status::kError,
      failure.reason);
  result.metrics.set(metric_key::kCause, failure.cause);
  return result;
}

std::vector<Result> unstarted_results(const Cell& cell, Status status, const std::string& reason) {
  std::vector<Result> results;
  for (const SpeedTest& test : cell.tests()) {
    results.push_back(unstarted_result(cell, test, status, reason));
  }
  return results;
}

bool has_every_test(const Cell& cell, const std::vector<Result>& rows) {
  const std::vector<SpeedTest> tests = cell.tests();
  return std::all_of(tests.begin(), tests.end(),
                     [&](const SpeedTest& test) { return find_row(test, rows) != nullptr; });
}

std::vector<Result> completed_results(const Cell& cell, std::vector<Result> rows,
                                      const std::optional<LogFailure>& failure) {
  for (Result& row : rows) cell.name.apply(row);
  name_repeated_tests(rows);
  if (!failure) return rows;
  if (has_every_test(cell, rows)) rows.push_back(failed_result(cell, FixedTest::kRun, *failure));
  for (const SpeedTest& test : cell.tests()) {
    if (find_row(test, rows) == nullptr) rows.push_back(failed_result(cell, test, *failure));
  }
  return rows;
}

}  // namespace dyno::sweep
