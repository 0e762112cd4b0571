#include <fmt/format.h>

#include "base/units.h"
#include "commands/tune/tune_pages.h"
#include "results/run.h"

namespace dyno {

Page settings_page(const SearchOutcome& search, const Run& run) {
  Page page{.heading =
                fmt::format("{} on {}: {}{}", search.model,
                            search.label.empty() ? search.backend : search.label, search.test,
                            search.depth > 0 ? fmt::format(" at depth {}", search.depth) : "")};
  page.table.columns = {{""},
                        {"runs", "", true},
                        {"median", search.unit.name(), true},
                        {"95%", "interval", true},
                        {"settings"}};
  const auto results = run.results_by_id();
  for (const SearchTrial& trial : search.trials) {
    const Result* result = results.at(trial.result);
    page.table.rows.push_back({result->label, std::to_string(result->samples.size()),
                               value_cell(result), interval_cell(result), trial.changes});
  }
  if (search.cost) {
    page.subheading = fmt::format("{} in {}", counted(std::to_string(search.cost->runs), "run"),
                                  format_duration(search.cost->seconds));
  }
  if (search.grid_cost) {
    page.subheading += fmt::format("; the full grid of {} settings took {}", search.grid_cost->size,
                                   format_duration(search.grid_cost->seconds));
  }
  return page;
}

}  // namespace dyno
