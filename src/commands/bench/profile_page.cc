#include <fmt/core.h>

#include "base/units.h"
#include "commands/common/run_pages.h"

namespace dyno {

std::vector<Page> profile_pages(const Run& run) {
  std::vector<Page> pages;
  for (const Result& result : run.results) {
    if (result.kind != "profile" || !result.value) continue;
    const size_t slash = result.test.find('/');
    const std::string heading = fmt::format(
        "{}, {}{}{}, {}: {} by operation", result.label, result.test.substr(0, slash),
        result.settings.contains("parallel") ? " x " + property_text(result.settings, "parallel")
                                             : "",
        result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "",
        counted(property_text(result.settings, "threads"), "thread"),
        result.test.starts_with("pp") ? "the prompt" : "one step");
    if (pages.empty() || pages.back().heading != heading) {
      Table& table = pages.emplace_back(Page{.heading = heading}).table;
      table.columns = {
          {"operation"}, {"time", "ms", true}, {"of", "pass", true}, {"over", "roof ms", true}};
      for (const Column& column : rate_columns()) table.columns.push_back(column);
    }
    auto& row = pages.back().table.rows.emplace_back(rate_cells(result));
    row.insert(
        row.begin(),
        {result.test.substr(slash + 1), marked_number(*result.value / 1000, result),
         fmt::format("{:.1f}%", 100 * property_number(result.metrics, "share_of_pass").value_or(0)),
         result.ceiling ? format_number((*result.value - *result.ceiling) / 1000) : "-"});
  }
  return pages;
}

}  // namespace dyno
