// The pages of a sweep, which is a matrix, and of an import, which is a list.
#include <fmt/format.h>

#include <algorithm>
#include <map>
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

// A latency is named with the test during which it was taken, as in "ttft in pp512 @ d4096 (ms)".
std::string test_cell(const Result& result, bool shows_unit) {
  std::string text = result.test.name();
  if (result.settings.has(setting_key::kDuring)) {
    text += " in " + result.settings.text(setting_key::kDuring);
  }
  if (result.depth > 0) text += fmt::format(" @ d{}", result.depth);
  if (shows_unit && !result.unit.name().empty()) text += fmt::format(" ({})", result.unit.name());
  return text;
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

std::string winner_cell(const MatrixRow& row) {
  std::vector<const Result*> results;
  results.reserve(row.by_label.size());
  for (const auto& entry : row.by_label) results.push_back(entry.second);
  const std::optional<sweep::Winner> winner = sweep::find_winner(std::move(results));
  if (!winner) return "-";
  if (!winner->lead) return winner->result->label;
  return fmt::format("{} +{:.0f}%{}", winner->result->label, 100 * *winner->lead,
                     winner->is_close ? " (close)" : "");
}

}  // namespace

Page sweep_page(const Run& run, Failures failures) {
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
      cells.push_back(row.by_label.contains(label) ? outcome_cell(*row.by_label.at(label)) : "-");
    }
    cells.push_back(winner_cell(row));
  }
  add_problems(run, failures, kMaxListedProblems, page);
  if (!run.complete) page.notes.emplace_back("This sweep has cells left. Run it again to go on.");
  return rows.empty() ? Page{} : page;
}

Page import_page(const Run& run, size_t max_rows) {
  Page page;
  page.table.columns = {
      {"model"},           {"from"}, {"test"}, {"depth", "", true}, {"parallel", "", true},
      {"value", "", true}, {"unit"}};
  page.table.key_columns = 3;
  for (size_t index = 0; index < std::min(run.results.size(), max_rows); ++index) {
    const Result& result = run.results[index];
    const std::string variant = result.settings.text(setting_key::kVariant);
    page.table.rows.push_back({result.model.empty() ? result.device : result.model,
                               result.label + (variant.empty() ? "" : " " + variant),
                               result.test.name(), std::to_string(result.depth),
                               result.settings.text(setting_key::kParallel), outcome_cell(result),
                               result.unit.name()});
  }
  if (run.results.size() > max_rows) {
    page.notes.push_back(fmt::format("And {} more results; --format csv has them all.",
                                     run.results.size() - max_rows));
  }
  add_problems(run, Failures::kNoted, kMaxListedProblems / 4, page);
  return page;
}

}  // namespace dyno
