#include <fmt/format.h>

#include <set>

#include "backends/spec.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/kernels/kernels_pages.h"
#include "results/run.h"

namespace dyno {
namespace {

std::string system_line(const Run& run) {
  const Properties& facts = run.machine;
  const auto bytes = [&](Key<int64_t> key) { return format_bytes(facts.get(key).value_or(0)); };
  return fmt::format(
      "{}: {}, {} of cache, {} of memory", facts.text(fact_key::kCpu),
      facts.get(fact_key::kSlowCores) == 0
          ? counted(facts.text(fact_key::kCores), "core") + " of one class"
          : fmt::format("{} fast and {} slow cores", facts.text(fact_key::kFastCores),
                        facts.text(fact_key::kSlowCores)),
      bytes(fact_key::kCacheBytes), bytes(fact_key::kMemoryBytes));
}

std::string target_status(const TargetOutcome& target) {
  if (target.status == TargetStatus::kNotRun) {
    return target.result.empty() ? "not run" : "failed to run";
  }
  if (target.ruled_out) return "missed: ruled out";
  return fmt::format("{}{}", target.status, target.marginal ? ", within noise" : "");
}

void add_label_column(const Run& run, Table& table) {
  table.columns.insert(table.columns.begin() + 1, {"backend"});
  table.key_columns = 2;
  auto row = table.rows.begin();
  for (const Result& result : run.results) {
    if (result.is_saved_baseline()) continue;
    row->insert(row->begin() + 1, result.label);
    ++row;
  }
}

}  // namespace

Page kernels_page(const Run& run) {
  Page page{.heading = system_line(run)};
  page.table.columns = {{"case"}, {"time", "us", true}, {"95%", "interval", true}};
  for (const Column& column : rate_columns()) page.table.columns.push_back(column);
  std::set<std::string> labels;
  for (const Result& result : run.results) {
    if (!result.is_saved_baseline() && labels.insert(result.label).second &&
        !capabilities_of(result).is_own_cpu_engine() && result.value) {
      page.notes.push_back(fmt::format("{}: {}, on {}", result.label,
                                       result.settings.text(setting_key::kInstructionSet),
                                       result.device));
    }
  }
  std::set<size_t> rounds;
  for (const Result& result : run.results) {
    if (result.is_saved_baseline()) continue;
    if (!result.value) {
      page.table.rows.push_back(
          {result.test.name(), fmt::format("{} (see below)", status_name(result.status))});
      continue;
    }
    rounds.insert(result.samples.size());
    auto& row = page.table.rows.emplace_back(rate_cells(result));
    row.insert(row.begin(), {result.test.name(), value_cell(&result), interval_cell(&result)});
  }
  if (labels.size() > 1) add_label_column(run, page.table);
  if (rounds.empty()) return page;
  page.subheading = fmt::format(
      "{} kernels, {}, {} build; {}, median of {}{}", run.machine.text(fact_key::kInstructionSet),
      run.machine.text(fact_key::kCompiler), run.machine.text(fact_key::kBuildType),
      counted(run.results.back().settings.text(setting_key::kThreads), "thread"),
      rounds.size() > 1 ? fmt::format("{} to ", *rounds.begin()) : "",
      counted(std::to_string(*rounds.rbegin()), "round"));
  return page;
}

Page targets_page(const Run& run) {
  Page page;
  page.table.columns = {
      {"target"}, {"limit"}, {"measured", "", true}, {"roofline", "", true}, {"status"}};
  std::set<std::string> origins;
  bool any_ruled_out = false;
  for (const TargetOutcome& target : run.targets) {
    const auto shown = [&](const std::optional<double>& value) -> std::string {
      if (!value) return "-";
      const bool in_milliseconds = is_time(target.unit) && target.limit >= 1000;
      return fmt::format("{} {}", format_number(*value / (in_milliseconds ? 1000 : 1)),
                         in_milliseconds ? Unit::kMilliseconds : target.unit);
    };
    page.table.rows.push_back({target.name,
                               (is_time(target.unit) ? "under " : "over ") + shown(target.limit),
                               shown(target.value), shown(target.ceiling), target_status(target)});
    page.notes.push_back(fmt::format("{}: {}", target.name, target.shape));
    if (!target.origin.empty()) origins.insert(target.origin);
    any_ruled_out |= target.ruled_out;
  }
  page.heading = origins.empty()
                     ? "Targets"
                     : "Targets, set for " + join({origins.begin(), origins.end()}, " or ");
  if (any_ruled_out) {
    page.notes.emplace_back("Ruled out: even a kernel at this machine's roofline would miss it.");
  }
  return page;
}

}  // namespace dyno
