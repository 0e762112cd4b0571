#include <fmt/format.h>

#include "base/units.h"
#include "commands/bench/bench_pages.h"
#include "results/run.h"

namespace dyno {

std::vector<Page> profile_pages(const Run& run) {
  std::vector<Page> pages;
  for (const Result& result : run.results) {
    const ProfiledOperation* part = result.test.profiled();
    if (part == nullptr || !result.value) continue;
    const std::string heading =
        fmt::format("{}, {}{}{}, {}: {} by operation", result.label, part->test.name(),
                    result.settings.has(setting_key::kParallel)
                        ? " x " + result.settings.text(setting_key::kParallel)
                        : "",
                    result.depth > 0 ? fmt::format(" at depth {}", result.depth) : "",
                    counted(result.settings.text(setting_key::kThreads), "thread"),
                    part->test.is_prefill() ? "the prompt" : "one step");
    if (pages.empty() || pages.back().heading != heading) {
      Table& table = pages.emplace_back(Page{.heading = heading}).table;
      table.columns = {
          {"operation"}, {"time", "ms", true}, {"of", "pass", true}, {"over", "roof ms", true}};
      for (const Column& column : rate_columns()) table.columns.push_back(column);
    }
    auto& row = pages.back().table.rows.emplace_back(rate_cells(result));
    row.insert(
        row.begin(),
        {part->operation, marked_number(*result.value / 1000, result),
         fmt::format("{:.1f}%", 100 * result.metrics.get(metric_key::kShareOfPass).value_or(0)),
         result.ceiling ? format_number((*result.value - *result.ceiling) / 1000) : "-"});
  }
  return pages;
}

}  // namespace dyno
