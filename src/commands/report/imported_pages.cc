#include "commands/report/imported_pages.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "commands/import/import_pages.h"
#include "commands/sweep/sweep_pages.h"

namespace dyno {
namespace {

// Files may hold one test twice, and a cell of the matrix shows only the first.
bool has_repeated_test(const std::vector<Result>& results) {
  std::set<std::string> links;
  for (const Result& result : results) links.insert(result.settings.text(setting_key::kLink));
  links.erase("");
  std::set<std::tuple<std::string, std::string, std::string, std::string, std::string>> seen;
  return std::any_of(results.begin(), results.end(), [&](const Result& result) {
    // The link tells rows apart only if there are several.
    const std::string link = links.size() > 1 ? result.settings.text(setting_key::kLink) : "";
    return !seen.emplace(result.model, result.settings.text(setting_key::kVariant), link,
                         test_with_conditions(result), result.label)
                .second;
  });
}

}  // namespace

std::vector<Page> imported_report_pages(const Run& run) {
  const auto probes = std::count_if(run.results.begin(), run.results.end(), [](const Result& one) {
    return one.kind == ResultKind::kProbe;
  });
  Page matrix = sweep_page(run, Medium::kReport);
  matrix.heading = "Imported results";
  if (probes == 0 && !has_repeated_test(run.results)) return {matrix};
  const Page list{.heading = matrix.heading, .table = import_page(run, run.results.size()).table};
  // The matrix is in tokens per second, so it is of no use for fingerprints alone.
  if (probes == std::ssize(run.results)) return {list};
  matrix.heading = "The first of each, side by side";
  return {list, matrix};
}

}  // namespace dyno
