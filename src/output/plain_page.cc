#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "output/run_pages.h"

namespace dyno {

std::string value_cell(const Result* result) {
  if (result == nullptr || !result->value) return "-";
  return result->unit == "bytes" ? format_bytes(std::llround(*result->value))
                                 : format_number(*result->value);
}

std::string interval_cell(const Result* result) {
  if (result == nullptr || !result->interval) return "-";
  return fmt::format("{}-{}", format_number(result->interval->low),
                     format_number(result->interval->high));
}

std::vector<std::string> problem_notes(const Run& run) {
  std::vector<std::string> notes;
  const auto add = [&](const std::string& note) {
    if (std::find(notes.begin(), notes.end(), note) == notes.end()) notes.push_back(note);
  };
  for (const Result& result : run.results) {
    if (result.status != Status::kOk) {
      add(fmt::format("{}: {}: {}", result.label, status_name(result.status), result.reason));
    }
    for (const Warning& warning : result.warnings) add("Note: " + warning.message);
  }
  if (!run.complete) add("This run did not finish; these are the results that it had.");
  return notes;
}

Page plain_page(const Run& run) {
  Page page{.heading = property_text(run.machine, "cpu"), .notes = problem_notes(run)};
  page.table.columns = {{"test"}, {"threads", "", true},      {"median", "", true},
                        {"unit"}, {"95% interval", "", true}, {"fast end (p90)", "", true}};
  for (const Result& result : run.results) {
    page.table.rows.push_back(
        {result.test, property_text(result.settings, "threads"), value_cell(&result), result.unit,
         interval_cell(&result),
         result.samples.empty() ? "-" : format_number(quantile(result.samples, 0.9))});
  }
  return page;
}

}  // namespace dyno
