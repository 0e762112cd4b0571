// The pages that follow a sweep's matrix.
#include "commands/sweep/sweep_pages.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/units.h"
#include "commands/sweep/winner.h"
#include "commands/sweep/worker_keys.h"

namespace dyno {
namespace {

// Cells are not paired, and one process's samples scatter less than separate processes do. So a
// choice of settings is named only for this lead, over this many samples that do not overlap.
constexpr double kClearLead = 0.05;
constexpr size_t kFewestSamples = 3;

bool is_clear_lead(const sweep::Winner& winner) {
  return !winner.is_close && winner.lead >= kClearLead &&
         std::min(winner.result->samples.size(), winner.runner_up->samples.size()) >=
             kFewestSamples;
}

Page best_settings_page(const Run& run) {
  std::map<std::vector<std::string>, std::vector<const Result*>> contests;
  for (const Result& result : run.results) {
    if (!result.is_engine_speed() || !result.value) continue;
    const std::string link = result.settings.text(setting_key::kLink);
    contests[{result.model, result.label + (link.empty() ? "" : ", " + link),
              test_with_conditions(result)}]
        .push_back(&result);
  }
  Page page{.heading = "The best settings"};
  page.table.columns = {
      {"model"}, {"environment"}, {"test"}, {"settings"}, {"over the", "next best", true}};
  page.table.key_columns = 3;
  int unclear = 0;
  for (const auto& [key, results] : contests) {
    const std::optional<sweep::Winner> winner = sweep::find_winner(results);
    if (!winner || winner->runner_up == nullptr) continue;
    if (!is_clear_lead(*winner)) {
      ++unclear;
      continue;
    }
    std::vector<std::string>& row = page.table.rows.emplace_back(key);
    row.insert(row.end(), {winner->result->settings.text(setting_key::kVariant),
                           fmt::format("+{:.0f}%", 100 * winner->lead.value())});
  }
  if (unclear > 0) {
    page.notes.push_back(fmt::format("In {}, no settings were clearly the best.",
                                     counted(std::to_string(unclear), "test")));
  }
  if (page.table.rows.empty()) page.heading.clear();
  return page;
}

// A server has a version, llama.cpp has a commit, and our engine has its set of kernels.
std::string build_cell(const Properties& settings) {
  for (const auto key :
       {setting_key::kServerVersion, setting_key::kBuildCommit, setting_key::kInstructionSet}) {
    if (settings.has(key)) return settings.text(key);
  }
  return "";
}

// An environment has several rows if its cells ran on different builds or devices.
Page environments_page(const Run& run) {
  Page page{.heading = "Builds"};
  page.table.columns = {{"environment"}, {"backend"},           {"build"},
                        {"device"},      {"workers", "", true}, {"link"}};
  std::set<std::vector<std::string>> seen;
  for (const Result& result : run.results) {
    const Properties& settings = result.settings;
    const std::vector<std::string> row{result.label,
                                       result.backend,
                                       build_cell(settings),
                                       result.device,
                                       settings.text(setting_key::kWorkers),
                                       settings.text(setting_key::kLink)};
    if (result.is_engine_speed() && result.value && seen.insert(row).second) {
      page.table.rows.push_back(row);
    }
  }
  return page.table.rows.empty() ? Page{} : page;
}

Page workers_page(const Run& run) {
  Page page{.heading = "Workers"};
  page.table.columns = {
      {"environment"}, {"worker", "", true}, {"RPC version"}, {"round trip", "ms", true}};
  page.table.key_columns = 2;
  std::set<std::pair<std::string, size_t>> seen;
  for (const Result& result : run.results) {
    for (size_t index = 0; result.settings.contains(sweep::worker_key(index, sweep::kRpcVersion));
         ++index) {
      if (!seen.emplace(result.label, index).second) continue;
      const std::string name = sweep::worker_key(index, sweep::kRoundTripMs);
      const std::optional<double> round_trip = result.metrics.get(Key<double>{name.c_str()});
      page.table.rows.push_back(
          {result.label, std::to_string(index + 1),
           property_text(result.settings, sweep::worker_key(index, sweep::kRpcVersion)),
           round_trip ? format_number(*round_trip) : "-"});
    }
  }
  return page.table.rows.empty() ? Page{} : page;
}

// A model that every row has goes in the heading, which leaves room for the figures.
Page with_model_in_heading(Page page) {
  const auto& rows = page.table.rows;
  if (rows.empty() || page.table.columns[0].title != "model" ||
      std::any_of(rows.begin(), rows.end(),
                  [&](const auto& row) { return row[0] != rows[0][0]; })) {
    return page;
  }
  page.heading += ": " + rows[0][0];
  page.table.remove_column(0);
  return page;
}

}  // namespace

RunPages sweep_pages(const Run& run, Medium medium) {
  RunPages pages{.results = {with_model_in_heading(sweep_page(run, medium)),
                             with_model_in_heading(best_settings_page(run))},
                 .conclusion = sweep_conclusion(run)};
  if (medium == Medium::kReport) {
    pages.results.insert(pages.results.end(), {environments_page(run), workers_page(run)});
  }
  return pages;
}

}  // namespace dyno
