#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "commands/common/run_pages.h"

namespace dyno {
namespace {

std::string tune_heading(const Result& result) {
  std::string heading =
      fmt::format("{}, {} kernels, {}", result.model.empty() ? result.device : result.model,
                  result.settings.text(setting_key::kInstructionSet),
                  counted(result.settings.text(setting_key::kThreads), "thread"));
  return property_text(result.metrics, "applies") == "false"
             ? heading + ": not used, since it is for another device or build"
             : heading;
}

std::vector<std::string> shape_cells(const Result& result, bool is_audited) {
  if (!result.value) return {result.test.name(), std::string(status_name(result.status))};
  const auto number = [&](const char* key) {
    return property_number(result.metrics, key).value_or(0);
  };
  const std::string heuristic = property_text(result.metrics, "heuristic_plan");
  const std::string change = property_text(result.metrics, "change");
  std::vector<std::string> cells{
      result.test.name(),
      heuristic.substr(0, heuristic.find(' ')),
      format_number(number("heuristic_us")),
      change.empty() ? "the same" : change,
      value_cell(&result),
      change.empty() ? "-" : fmt::format("{:+.0f}%", 100 * number("gain") - 100)};
  if (is_audited) cells.push_back(fmt::format("{:.1f}%", 100 * number("share_of_best")));
  return cells;
}

std::string tuning_summary(const std::vector<const Result*>& shapes) {
  int measured = 0;
  int stored = 0;
  int better = 0;
  double milliseconds = 0;
  for (const Result* shape : shapes) {
    if (!shape->value) continue;
    ++(shape->source.empty() ? measured : stored);
    if (shape->source.empty()) {
      milliseconds += property_number(shape->metrics, "tuning_ms").value_or(0);
    }
    if (!property_text(shape->metrics, "change").empty()) ++better;
  }
  return fmt::format("{} of {} beat the heuristic. {} measured in {:.1f} s, {} from the profile.",
                     better, counted(std::to_string(shapes.size()), "plan"), measured,
                     milliseconds / 1000, stored);
}

Page shapes_page(const std::vector<const Result*>& shapes) {
  const Result& first = *shapes.front();
  Page page{.heading = tune_heading(first),
            .subheading = first.model.empty()
                              ? first.source
                              : "Times are of a trial, which for a large shape is a part of it"};
  const bool is_audited = std::any_of(shapes.begin(), shapes.end(), [](const Result* shape) {
    return shape->metrics.contains("share_of_best");
  });
  page.table.columns = {{"shape"},  {"heuristic"},    {"", "us", true},
                        {"winner"}, {"", "us", true}, {"gain", "", true}};
  if (is_audited) page.table.columns.push_back({"of", "best", true});
  for (const Result* shape : shapes) page.table.rows.push_back(shape_cells(*shape, is_audited));
  if (!first.model.empty()) page.notes.push_back(tuning_summary(shapes));
  return page;
}

}  // namespace

std::vector<Page> tune_pages(const Run& run) {
  std::vector<Page> pages;
  std::vector<const Result*> shapes;
  const auto end_page = [&] {
    if (!shapes.empty()) pages.push_back(shapes_page(std::exchange(shapes, {})));
  };
  for (const Result& result : run.results) {
    // A runtime that could not start is among the run's problems.
    if (result.kind != ResultKind::kTune || result.test == FixedTest::kStart) continue;
    // A listing has a page for each file, and a run one for each thread count.
    if (result.model.empty() && !shapes.empty() && shapes.back()->source != result.source) {
      end_page();
    }
    if (result.test != FixedTest::kCachedStart) {
      shapes.push_back(&result);
      continue;
    }
    end_page();
    if (pages.empty()) continue;
    pages.back().notes.push_back(fmt::format("Starting from {} takes {} ms.",
                                             property_text(result.settings, "profile"),
                                             value_cell(&result)));
  }
  end_page();
  return pages;
}

}  // namespace dyno
