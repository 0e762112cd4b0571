// A checkup's one screen.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/common/run_pages.h"
#include "results/device_figures.h"

namespace dyno {
namespace {

Page ceilings_page(const Run& run) {
  Page page{.heading = "This machine's ceilings"};
  page.table.columns = {{"device"},
                        {"memory", "", true},
                        {"GB/s", "", true},
                        {"fp32 TFLOPS", "", true},
                        {"int8 TOPS", "", true}};
  const std::optional<double> paired = paired_gbps(run.results);
  for (const DeviceFigures& device : summarize_devices(part_of(run, RunCommand::kProbe).results)) {
    const auto shown = [&](const std::optional<double>& value) {
      return value ? format_number(*value) + (device.is_disturbed ? "*" : "") : "-";
    };
    page.table.rows.push_back({device.name + (device.basis == Basis::kEstimated ? " (rated)" : ""),
                               format_bytes(device.memory_bytes), shown(device.p90),
                               shown(device.fp32), shown(device.int8)});
    if (device.label == "cpu" && device.p90 && paired &&
        std::abs(*paired / *device.p90 - 1) > 0.1) {
      page.notes.push_back(fmt::format(
          "Memory's speed moves here. The engines' ceilings use the {} GB/s read beside them.",
          format_number(*paired)));
    }
  }
  return page;
}

// What a reader must know before believing a row.
void add_row_notes(const Result& speed, std::vector<std::string>& notes) {
  const auto add = [&](const std::string& note) {
    if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
  };
  if (!speed.value) add(fmt::format("{}: {}", speed.label, speed.reason));
  for (const Warning& warning : speed.warnings) {
    if (warning.rule().qualifies_figure) add("Note: " + warning.message);
  }
}

Page engines_page(const Run& run) {
  std::vector<std::pair<const Result*, const Result*>> lines;  // Prefill, decode.
  for (const Result& result : run.results) {
    if (result.kind != ResultKind::kBench || result.unit != Unit::kTokensPerSecond) continue;
    if (result.test.is_prefill()) lines.emplace_back(&result, nullptr);
    if (result.test.is_decode() && !lines.empty()) lines.back().second = &result;
  }
  std::erase_if(lines, [](const auto& line) { return line.second == nullptr; });
  if (lines.empty()) return {};
  // The columns are named after the longest tests. A row that ran less says so under the table.
  const auto [usual_prefill, usual_decode] = *std::max_element(
      lines.begin(), lines.end(),
      [](const auto& left, const auto& right) { return left.second->value < right.second->value; });
  const size_t rounds = usual_decode->samples.size();
  Page page{.heading = fmt::format("Engines on {}, in tok/s over {}", usual_decode->model,
                                   counted(std::to_string(rounds), "round"))};
  page.table.columns = {{"backend"},
                        {"prefill", usual_prefill->test.name(), true},
                        {"of", "ceiling", true},
                        {"decode", usual_decode->test.name(), true},
                        {"95%", "interval", true},
                        {"of", "ceiling", true},
                        {"95%", "interval", true}};
  for (const auto& [prefill, decode] : lines) {
    if (prefill->value || decode->value) {
      page.table.rows.push_back({decode->label, value_cell(prefill), share_cell(prefill),
                                 value_cell(decode), interval_cell(decode), share_cell(decode),
                                 share_interval_cell(decode)});
      const size_t own_rounds = std::max(prefill->samples.size(), decode->samples.size());
      if (prefill->test != usual_prefill->test || decode->test != usual_decode->test ||
          own_rounds != rounds) {
        page.notes.push_back(fmt::format("To fit its time, {} ran {} and {} in {}.", decode->label,
                                         prefill->test, decode->test,
                                         counted(std::to_string(own_rounds), "round")));
      }
      add_row_notes(*prefill, page.notes);
      add_row_notes(*decode, page.notes);
    } else {
      page.table.rows.push_back(
          {decode->label, fmt::format("{}: {}", status_name(decode->status),
                                      decode->reason.substr(0, decode->reason.find(". ")))});
      // A server that was left alone comes with the way to allow it.
      if (const size_t step = decode->reason.find(". To "); step != std::string::npos) {
        page.notes.push_back(decode->label + ":" + decode->reason.substr(step + 1));
      }
    }
  }
  return page;
}

std::vector<std::string> kernel_notes(const Run& run) {
  std::vector<double> shares;
  std::vector<std::string> notes;
  for (const Result& result : run.results) {
    const std::optional<double> share = result.metrics.get(metric_key::kShareOfRoof);
    if (result.kind == ResultKind::kKernel && share) shares.push_back(*share);
    if (result.kind != ResultKind::kBench && result.is_failure()) {
      notes.push_back(fmt::format("{} failed: {}", result.test, result.reason));
    }
  }
  if (shares.empty()) return notes;
  notes.push_back(fmt::format("Our kernels: half of {} cases reach {:.0f}% of their roof or more.",
                              shares.size(), 100 * median(shares)));
  return notes;
}

Page common_models_page(const Run& run) {
  const Run predicted = part_of(run, RunCommand::kPredict);
  const Page ranking = model_ranking_page(predicted);
  if (ranking.table.rows.empty()) return {};
  Page page{.heading = fmt::format("Common models on {}, predicted at a context of {}",
                                   predicted.results[0].label,
                                   predicted.results[0].settings.text(setting_key::kContext))};
  page.table.columns = {
      {"model"}, {"memory", "", true}, {"fits"}, {"decode", "", true}, {"error band", "", true},
      {"basis"}};
  for (const std::vector<std::string>& row : ranking.table.rows) {
    auto& cells = page.table.rows.emplace_back(
        std::vector{row[0].substr(row[0].find(':') + 1), row[1], row[2]});
    if (row[2] != "no") cells.insert(cells.end(), {row[5], row[6], row[8]});
  }
  return page;
}

}  // namespace

Run part_of(const Run& run, RunCommand command) {
  Run part = run;
  part.command = command;
  part.advice.clear();
  std::erase_if(part.results, [&](const Result& result) {
    switch (result.kind.value()) {
      case ResultKind::kProbe:
        return command != RunCommand::kProbe;
      case ResultKind::kKernel:
        return command != RunCommand::kKernels;
      case ResultKind::kPredict:
        return command != RunCommand::kPredict;
      default:
        return command != RunCommand::kBench;
    }
  });
  return part;
}

std::vector<Page> checkup_pages(const Run& run) {
  Page engines = engines_page(run);
  for (std::string& note : kernel_notes(run)) engines.notes.push_back(std::move(note));
  Page advice{.notes = advice_notes(run)};
  if (!run.complete) advice.notes.emplace_back("This checkup did not finish.");
  return {ceilings_page(run), engines, advice, common_models_page(run)};
}

}  // namespace dyno
