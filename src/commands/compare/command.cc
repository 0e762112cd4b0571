#include "base/clock.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "commands/compare/stored_comparison.h"
#include "measure/invocation.h"
#include "results/run.h"
#include "store/result_store.h"

namespace dyno {
namespace {

struct CompareFlags {
  std::string baseline;
  std::string candidate;
  std::optional<std::string> threshold;
  FormatFlags output;
};

ExitCode run_compare(const CompareFlags& flags, Invocation& invocation) {
  const double threshold =
      flags.threshold ? parse_percent("--threshold", *flags.threshold, /*may_be_zero=*/true)
                      : kDefaultThreshold;
  ResultStore& store = invocation.store();
  const Run baseline = store.load(flags.baseline);
  Run run = compare_stored_runs(baseline, store.load(flags.candidate), threshold);
  run.started = utc_timestamp();
  run.arguments = invocation.arguments();
  flags.output.print(run, invocation.reporter());
  return kDone;
}

}  // namespace

void add_compare_command(Command& root) {
  const auto flags = std::make_shared<CompareFlags>();
  Command command = root.add_command("compare", "Compare two stored runs, unpaired",
                                     "compare 1f5b last --format md");
  command.require("A", flags->baseline, "The baseline: a run's id, or the start of one");
  command.require("B", flags->candidate, "The candidate: the same, or 'last'");
  command.option("--threshold", "P%", flags->threshold, kThresholdHelp);
  flags->output.declare(command);
  command.on_run([flags](Invocation& invocation) { return run_compare(*flags, invocation); });
}

}  // namespace dyno
