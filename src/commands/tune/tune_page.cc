#include <fmt/format.h>

#include <algorithm>

#include "base/units.h"
#include "commands/tune/tune_pages.h"
#include "results/run.h"
#include "results/tuning_rows.h"

namespace dyno {
namespace {

using ResultsById = std::map<std::string_view, const Result*>;

std::string tuning_heading(const std::string& subject, const TunedDevice& device) {
  return fmt::format("{}, {} kernels, {}", subject, device.instruction_set,
                     counted(std::to_string(device.threads), "thread"));
}

std::vector<std::string> shape_cells(const TunedShape& shape, const Result& timing,
                                     bool is_audited) {
  if (!shape.choice) return {timing.test.name(), std::string(status_name(timing.status))};
  const PlanChoice& choice = *shape.choice;
  // A plan is described as its kernel's name and then its parameters.
  const std::string heuristic_kernel =
      choice.heuristic_plan.substr(0, choice.heuristic_plan.find(' '));
  std::vector<std::string> cells{
      timing.test.name(),
      heuristic_kernel,
      format_number(choice.heuristic_us),
      choice.beats_heuristic() ? choice.change : "the same",
      value_cell(&timing),
      choice.beats_heuristic() ? fmt::format("{:+.0f}%", 100 * choice.gain - 100) : "-"};
  if (is_audited) {
    cells.push_back(choice.audit ? fmt::format("{:.1f}%", 100 * choice.audit->share_of_best) : "-");
  }
  return cells;
}

Table shapes_table(const std::vector<TunedShape>& shapes, const ResultsById& results) {
  const bool is_audited = std::any_of(shapes.begin(), shapes.end(), [](const TunedShape& shape) {
    return shape.choice && shape.choice->audit;
  });
  Table table;
  table.columns = {{"shape"},  {"heuristic"},    {"", "us", true},
                   {"winner"}, {"", "us", true}, {"gain", "", true}};
  if (is_audited) table.columns.push_back({"of", "best", true});
  for (const TunedShape& shape : shapes) {
    table.rows.push_back(shape_cells(shape, *results.at(shape.result), is_audited));
  }
  return table;
}

std::string tuning_summary(const std::vector<TunedShape>& shapes, const ResultsById& results) {
  int measured = 0;
  int stored = 0;
  int better = 0;
  double milliseconds = 0;
  for (const TunedShape& shape : shapes) {
    if (!shape.choice) continue;
    if (shape.choice->beats_heuristic()) ++better;
    if (results.at(shape.result)->basis == Basis::kImported) {
      ++stored;
    } else {
      ++measured;
      milliseconds += shape.choice->tuning_ms;
    }
  }
  return fmt::format("{} of {} beat the heuristic. {} measured in {:.1f} s, {} from the profile.",
                     better, counted(std::to_string(shapes.size()), "plan"), measured,
                     milliseconds / 1000, stored);
}

Page model_tuning_page(const ModelTuning& tuning, const ResultsById& results) {
  Page page{.heading = tuning_heading(tuning.model, tuning.device),
            .subheading = "Times are of a trial, which for a large shape is a part of it",
            .table = shapes_table(tuning.shapes, results),
            .notes = {tuning_summary(tuning.shapes, results)}};
  if (tuning.cached_start.empty()) return page;
  const Result* start = results.at(tuning.cached_start);
  page.notes.push_back(fmt::format("Starting from {} takes {} ms.",
                                   start->settings.text(kProfilePathKey), value_cell(start)));
  return page;
}

Page profile_listing_page(const ProfileListing& profile, const ResultsById& results) {
  return {.heading = tuning_heading(profile.device.name, profile.device) +
                     (profile.applies ? "" : ": not used, since it is for another device or build"),
          .subheading = profile.path,
          .table = shapes_table(profile.shapes, results)};
}

}  // namespace

RunPages tune_pages(const Run& run, Medium medium) {
  const ResultsById results = run.results_by_id();
  std::vector<Page> pages;
  if (run.search) pages.push_back(settings_page(*run.search, run));
  for (const ModelTuning& tuning : run.tunings) pages.push_back(model_tuning_page(tuning, results));
  for (const ProfileListing& profile : run.profiles) {
    pages.push_back(profile_listing_page(profile, results));
  }
  return with_findings(std::move(pages), run, medium);
}

}  // namespace dyno
