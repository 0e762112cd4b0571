#include "commands/common/run_pages.h"

#include <utility>

#include "commands/bench/bench_pages.h"
#include "commands/bisect/bisect_pages.h"
#include "commands/checkup/checkup_pages.h"
#include "commands/import/import_pages.h"
#include "commands/kernels/kernels_pages.h"
#include "commands/predict/predict_pages.h"
#include "commands/probe/probe_pages.h"
#include "commands/sweep/sweep_pages.h"
#include "commands/traffic/traffic_pages.h"
#include "commands/tune/tune_pages.h"

namespace dyno {
namespace {

// Beside its comparison, `compare` shows only the two runs' evaluations.
RunPages compare_pages(const Run& run, Medium medium) {
  const Page evaluations = evaluation_page(run);
  return with_findings(
      evaluations.table.rows.empty() ? std::vector<Page>() : std::vector{evaluations}, run, medium);
}

constexpr std::pair<RunCommand, RunPages (*)(const Run&, Medium)> kPagesByCommand[] = {
    {RunCommand::kBench, bench_pages},     {RunCommand::kBisect, bisect_pages},
    {RunCommand::kCheckup, checkup_pages}, {RunCommand::kCompare, compare_pages},
    {RunCommand::kImport, import_pages},   {RunCommand::kKernels, kernels_pages},
    {RunCommand::kPredict, predict_pages}, {RunCommand::kProbe, probe_pages},
    {RunCommand::kSweep, sweep_pages},     {RunCommand::kTraffic, traffic_pages},
    {RunCommand::kTune, tune_pages}};
static_assert(std::size(kPagesByCommand) == static_cast<size_t>(RunCommand::kOther));

RunPages command_pages(const Run& run, Medium medium) {
  for (const auto& [command, pages] : kPagesByCommand) {
    if (run.command == command) return pages(run, medium);
  }
  // A command from a newer release may still have speeds to show.
  return bench_pages(run, medium);
}

}  // namespace

RunPages pages_of(const Run& run, Medium medium) {
  RunPages pages = command_pages(run, medium);
  std::erase_if(pages.results, [](const Page& page) {
    return page.heading.empty() && page.table.rows.empty() && page.notes.empty();
  });
  for (Page& page : pages.results) page.table.remove_empty_columns();
  pages.comparison.table.remove_empty_columns();
  return pages;
}

RunPages with_findings(std::vector<Page> results, const Run& run, Medium medium) {
  return {std::move(results), comparison_page(run), problem_notes(run, failures_in(medium)),
          advice_notes(run)};
}

}  // namespace dyno
