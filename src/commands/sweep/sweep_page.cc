// The pages of a sweep, which is a matrix, and of an import, which is a list.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/text.h"
#include "commands/import/import_pages.h"
#include "commands/report/reported_run.h"
#include "commands/sweep/sweep_pages.h"
#include "commands/sweep/winner.h"
#include "results/run.h"

namespace dyno {
namespace {

constexpr size_t kMaxListedProblems = 200;

std::string outcome_cell(const Result& result) {
  if (result.value) return value_cell(&result);
  const std::string cause = result.metrics.text(metric_key::kCause);
  return cause.empty() ? std::string(status_name(result.status)) : cause;
}

std::string failure_note(const Result& result) {
  const std::string log = log_path_of(result);
  return fmt::format("{}: {}", log.empty() ? result.label : log, result.reason);
}

// Notes each distinct failure and warning once.
void add_problems(const Run& run, Failures failures, size_t limit, Page& page) {
  std::set<std::string> seen;
  const auto add = [&](const std::string& note) {
    if (seen.insert(note).second && seen.size() <= limit) page.notes.push_back(note);
  };
  for (const Result& result : run.results) {
    if (result.status != Status::kOk && failures == Failures::kNoted) add(failure_note(result));
    for (const Warning& warning : warnings_left_to_say(result)) add("Note: " + warning.message);
  }
  if (seen.size() > limit) {
    page.notes.push_back(fmt::format("And {} more; --json has them all.", seen.size() - limit));
  }
}

struct RowKey {
  std::string model;
  std::string variant;
  std::string link;
  std::string test;

  auto operator<=>(const RowKey&) const = default;
};

constexpr std::pair<const char*, std::string RowKey::*> kKeyColumns[] = {
    {"model", &RowKey::model},
    {"settings", &RowKey::variant},
    {"link", &RowKey::link},
    {"test", &RowKey::test}};

struct MatrixRow {
  RowKey key;
  std::map<std::string, const Result*> by_label;
};

// A failure of a whole run has no unit.
bool has_other_unit(const Result& result) {
  return result.unit != Unit::kTokensPerSecond && !result.unit.name().empty();
}

std::string test_cell(const Result& result, bool shows_unit) {
  const std::string unit = result.unit.name();
  return test_with_conditions(result) + (shows_unit && !unit.empty() ? " (" + unit + ")" : "");
}

std::optional<double> deviation_of(const Result& result) {
  const std::vector<double>& samples = result.samples;
  if (samples.size() < 2) return result.metrics.get(metric_key::kStddev);
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const double sample : samples) squares += (sample - mean) * (sample - mean);
  return std::sqrt(squares / (count - 1));
}

std::string spread_cell(const Result& result) {
  const std::optional<double> deviation = deviation_of(result);
  if (!deviation || !(result.value > 0)) return outcome_cell(result);
  return fmt::format("{} ± {:.1f}%", outcome_cell(result), 100 * *deviation / result.value.value());
}

// This is the load that another tool put on a server, if it was not a number of requests at once.
std::string offered_load(const Result& result) {
  if (result.settings.has(setting_key::kRate)) return load_text(result);
  return result.settings.text(setting_key::kStrategy);
}

// A tunnel costs speed, so its results never share a row with those of a direct link.
std::vector<MatrixRow> matrix_rows(const Run& run, bool shows_link, bool shows_unit) {
  std::map<RowKey, size_t> positions;
  std::vector<MatrixRow> rows;
  for (const Result& result : run.results) {
    const RowKey key{result.model, result.settings.text(setting_key::kVariant),
                     shows_link ? result.settings.text(setting_key::kLink) : "",
                     test_cell(result, shows_unit)};
    const auto [position, is_new] = positions.emplace(key, rows.size());
    if (is_new) rows.push_back({key, {}});
    rows[position->second].by_label.emplace(result.label, &result);
  }
  return rows;
}

std::optional<sweep::Winner> winner_of(const MatrixRow& row) {
  std::vector<const Result*> results;
  results.reserve(row.by_label.size());
  for (const auto& entry : row.by_label) results.push_back(entry.second);
  return sweep::find_winner(std::move(results));
}

std::string winner_cell(const MatrixRow& row) {
  const std::optional<sweep::Winner> winner = winner_of(row);
  if (!winner) return "-";
  if (!winner->lead) return winner->result->label;
  return fmt::format("{} +{:.0f}%{}", winner->result->label, 100 * *winner->lead,
                     winner->is_close ? " (close)" : "");
}

}  // namespace

std::string test_with_conditions(const Result& result) {
  std::string text = result.test.name();
  if (result.settings.has(setting_key::kDuring)) {
    text += " in " + result.settings.text(setting_key::kDuring);
  }
  if (result.depth > 0) text += fmt::format(" @ d{}", result.depth);
  if (const auto parallel = result.settings.get(setting_key::kParallel); parallel > 1) {
    text += fmt::format(", {} at once", parallel.value());
  }
  if (const std::string load = offered_load(result); !load.empty()) text += ", " + load;
  return text;
}

std::vector<std::string> sweep_conclusion(const Run& run) {
  std::map<std::string, int> wins;
  int contests = 0;
  int close = 0;
  for (const MatrixRow& row : matrix_rows(run, /*shows_link=*/true, /*shows_unit=*/true)) {
    const std::optional<sweep::Winner> winner = winner_of(row);
    if (!winner || !winner->lead || !winner->result->is_engine_speed()) continue;
    ++contests;
    ++(winner->is_close ? close : wins[winner->result->label]);
  }
  if (contests == 0) return {};
  std::vector<std::pair<std::string, int>> ranked(wins.begin(), wins.end());
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& left, const auto& right) { return left.second > right.second; });
  std::vector<std::string> parts;
  parts.reserve(ranked.size() + 1);
  for (const auto& [label, count] : ranked) {
    parts.push_back(
        fmt::format("{} {}in {}", label, parts.empty() ? "is the fastest " : "", count));
  }
  if (close > 0) {
    parts.push_back(
        fmt::format("{} too close to call", close == 1 ? "1 is" : fmt::format("{} are", close)));
  }
  return {fmt::format("Of {}, {}.", counted(std::to_string(contests), "speed test"),
                      join(parts, ", "))};
}

Page sweep_page(const Run& run, Medium medium) {
  const bool shows_spread = medium == Medium::kReport;
  std::vector<std::string> labels;
  std::set<std::string> links;
  for (const Result& result : run.results) {
    if (std::find(labels.begin(), labels.end(), result.label) == labels.end()) {
      labels.push_back(result.label);
    }
    links.insert(result.settings.text(setting_key::kLink));
  }
  links.erase("");
  const bool mixes_units = std::any_of(run.results.begin(), run.results.end(), has_other_unit);
  const std::vector<MatrixRow> rows = matrix_rows(run, links.size() > 1, mixes_units);
  Page page{.heading = links.size() == 1 ? fmt::format("Sweep over RPC, link: {}", *links.begin())
                                         : "Sweep"};
  std::vector<std::string RowKey::*> shown;
  for (const auto& column : kKeyColumns) {
    if (std::all_of(rows.begin(), rows.end(),
                    [&](const MatrixRow& row) { return (row.key.*column.second).empty(); })) {
      continue;
    }
    shown.push_back(column.second);
    page.table.columns.push_back({column.first});
  }
  page.table.key_columns = shown.size();
  for (const std::string& label : labels) {
    page.table.columns.push_back({label, mixes_units ? "" : "tok/s", true});
  }
  page.table.columns.push_back({"winner"});
  for (const MatrixRow& row : rows) {
    std::vector<std::string>& cells = page.table.rows.emplace_back();
    for (const auto part : shown) cells.push_back(row.key.*part);
    for (const std::string& label : labels) {
      const auto cell = shows_spread ? spread_cell : outcome_cell;
      cells.push_back(row.by_label.contains(label) ? cell(*row.by_label.at(label)) : "-");
    }
    cells.push_back(winner_cell(row));
  }
  if (shows_spread) page.subheading = "± is the standard deviation of a cell's samples";
  add_problems(run, failures_in(medium), kMaxListedProblems, page);
  if (!run.complete) page.notes.emplace_back("This sweep has cells left. Run it again to go on.");
  return rows.empty() ? Page{} : page;
}

Page import_page(const Run& run, size_t max_rows) {
  Page page;
  page.table.columns = {{"model"},
                        {"from"},
                        {"test"},
                        {"depth", "", true},
                        {"parallel", "", true},
                        {"load", "", true},
                        {"value", "", true},
                        {"unit"}};
  page.table.key_columns = 3;
  const bool has_depth = std::any_of(run.results.begin(), run.results.end(),
                                     [](const Result& result) { return result.depth > 0; });
  for (size_t index = 0; index < std::min(run.results.size(), max_rows); ++index) {
    const Result& result = run.results[index];
    const std::string during = result.settings.text(setting_key::kDuring);
    const std::string variant = result.settings.text(setting_key::kVariant);
    page.table.rows.push_back({result.model.empty() ? result.device : result.model,
                               result.label + (variant.empty() ? "" : " " + variant),
                               result.test.name() + (during.empty() ? "" : " in " + during),
                               has_depth ? std::to_string(result.depth) : "",
                               result.settings.text(setting_key::kParallel), offered_load(result),
                               outcome_cell(result), result.unit.name()});
  }
  if (std::all_of(page.table.rows.begin(), page.table.rows.end(),
                  [](const auto& row) { return row[0].empty(); })) {
    page.table.remove_column(0);
  }
  if (run.results.size() > max_rows) {
    page.notes.push_back(fmt::format("And {} more results; --format csv has them all.",
                                     run.results.size() - max_rows));
  }
  add_problems(run, Failures::kNoted, kMaxListedProblems / 4, page);
  return page;
}

}  // namespace dyno
