#include "base/units.h"
#include "output/run_pages.h"

namespace dyno {

Page plain_page(const Run& run) {
  Page page{.heading = property_text(run.machine, "cpu")};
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
