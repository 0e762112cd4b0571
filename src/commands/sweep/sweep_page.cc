// A sweep's matrix, and an import's list.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "commands/common/run_pages.h"
#include "commands/report/reported_run.h"

namespace dyno {
namespace {

constexpr size_t kMostListedProblems = 200;

std::string outcome_cell(const Result& result) {
  if (result.value) return value_cell(&result);
  const std::string cause = result.metrics.text(metric_key::kCause);
  return cause.empty() ? std::string(status_name(result.status)) : cause;
}

std::string failure_note(const Result& result) {
  const std::string log = log_path_of(result);
  return fmt::format("{}: {}", log.empty() ? result.label : log, result.reason);
}

// Each distinct failure and warning, once.
void add_problems(const Run& run, Failures failures, size_t most, Page& page) {
  std::set<std::string> seen;
  const auto add = [&](const std::string& note) {
    if (seen.insert(note).second && seen.size() <= most) page.notes.push_back(note);
  };
  for (const Result& result : run.results) {
    if (result.status != Status::kOk && failures == Failures::kNoted) add(failure_note(result));
    for (const Warning& warning : warnings_left_to_say(result)) add("Note: " + warning.message);
  }
  if (seen.size() > most) {
    page.notes.push_back(fmt::format("And {} more; --json has them all.", seen.size() - most));
  }
}

struct MatrixRow {
  std::vector<std::string> key;  // Model, settings, link, test.
  std::map<std::string, const Result*> by_label;
};

// A lead that the samples' own spread could explain is marked as close.
std::string winner_of(const MatrixRow& row) {
  std::vector<const Result*> ranked;
  for (const auto& entry : row.by_label) {
    if (entry.second->is_disturbed()) return "-";
    if (entry.second->value) ranked.push_back(entry.second);
  }
  if (ranked.size() < 2) return ranked.empty() ? "-" : ranked[0]->label;
  std::stable_sort(ranked.begin(), ranked.end(), [](const Result* left, const Result* right) {
    return left->value > right->value;
  });
  const auto& best = ranked[0]->samples;
  const auto& second = ranked[1]->samples;
  const double lead = ranked[0]->value.value_or(0) / ranked[1]->value.value_or(1) - 1;
  const bool overlaps = !best.empty() && !second.empty() &&
                        *std::min_element(best.begin(), best.end()) <=
                            *std::max_element(second.begin(), second.end());
  return fmt::format("{} +{:.0f}%{}", ranked[0]->label, 100 * lead,
                     overlaps || lead < kDefaultThreshold ? " (close)" : "");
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
  std::map<std::vector<std::string>, size_t> places;
  std::vector<MatrixRow> rows;
  for (const Result& result : run.results) {
    // A tunnel costs speed, so its rows never meet direct ones.
    const std::vector<std::string> key{
        result.model, result.settings.text(setting_key::kVariant),
        links.size() > 1 ? result.settings.text(setting_key::kLink) : "",
        result.test.name() + (result.depth > 0 ? fmt::format(" @ d{}", result.depth) : "")};
    const auto [place, is_new] = places.emplace(key, rows.size());
    if (is_new) rows.push_back({key, {}});
    rows[place->second].by_label.emplace(result.label, &result);
  }
  Page page{.heading = links.size() == 1 ? fmt::format("Sweep over RPC, link: {}", *links.begin())
                                         : "Sweep"};
  std::vector<size_t> shown;
  constexpr const char* kKeyTitles[] = {"model", "settings", "link", "test"};
  for (size_t part = 0; part < std::size(kKeyTitles); ++part) {
    if (std::all_of(rows.begin(), rows.end(),
                    [&](const MatrixRow& row) { return row.key[part].empty(); })) {
      continue;
    }
    shown.push_back(part);
    page.table.columns.push_back({kKeyTitles[part]});
  }
  page.table.key_columns = shown.size();
  for (const std::string& label : labels) page.table.columns.push_back({label, "tok/s", true});
  page.table.columns.push_back({"winner"});
  for (const MatrixRow& row : rows) {
    std::vector<std::string>& cells = page.table.rows.emplace_back();
    for (const size_t part : shown) cells.push_back(row.key[part]);
    for (const std::string& label : labels) {
      cells.push_back(row.by_label.contains(label) ? outcome_cell(*row.by_label.at(label)) : "-");
    }
    cells.push_back(winner_of(row));
  }
  add_problems(run, failures, kMostListedProblems, page);
  if (!run.complete) page.notes.emplace_back("This sweep has cells left. Run it again to go on.");
  return rows.empty() ? Page{} : page;
}

Page import_page(const Run& run, size_t most_rows) {
  Page page;
  page.table.columns = {
      {"model"},           {"from"}, {"test"}, {"depth", "", true}, {"parallel", "", true},
      {"value", "", true}, {"unit"}};
  page.table.key_columns = 3;
  for (size_t index = 0; index < std::min(run.results.size(), most_rows); ++index) {
    const Result& result = run.results[index];
    const std::string variant = result.settings.text(setting_key::kVariant);
    page.table.rows.push_back({result.model.empty() ? result.device : result.model,
                               result.label + (variant.empty() ? "" : " " + variant),
                               result.test.name(), std::to_string(result.depth),
                               result.settings.text(setting_key::kParallel), outcome_cell(result),
                               result.unit.name()});
  }
  if (run.results.size() > most_rows) {
    page.notes.push_back(fmt::format("And {} more results; --format csv has them all.",
                                     run.results.size() - most_rows));
  }
  add_problems(run, Failures::kNoted, kMostListedProblems / 4, page);
  return page;
}

}  // namespace dyno
