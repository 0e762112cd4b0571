#include "base/error.h"
#include "base/units.h"
#include "commands/common/run_pages.h"

namespace dyno {

Page settings_page(const Run& run) {
  const Result& first = run.results.front();
  Page page{.heading =
                fmt::format("{} on {}: {}{}", first.model, first.backend, first.test,
                            first.depth > 0 ? fmt::format(" at depth {}", first.depth) : "")};
  page.table.columns = {{""},
                        {"runs", "", true},
                        {"median", first.unit.name(), true},
                        {"95%", "interval", true},
                        {"settings"}};
  for (const Result& result : run.results) {
    page.table.rows.push_back({result.label, std::to_string(result.samples.size()),
                               value_cell(&result), interval_cell(&result),
                               property_text(result.metrics, "changes")});
  }
  if (const auto seconds = property_number(first.metrics, "search_seconds")) {
    page.subheading =
        fmt::format("{} in {}", counted(property_text(first.metrics, "search_runs"), "run"),
                    format_duration(*seconds));
  }
  if (const auto seconds = property_number(first.metrics, "grid_seconds")) {
    page.subheading +=
        fmt::format("; the full grid of {} settings took {}",
                    property_text(first.metrics, "grid_size"), format_duration(*seconds));
  }
  return page;
}

}  // namespace dyno
