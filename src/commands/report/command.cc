#include "commands/report/report.h"

#include "base/text.h"
#include "commands/commands.h"
#include "commands/common/reporting.h"
#include "measure/invocation.h"
#include "results/run.h"
#include "store/result_store.h"

namespace dyno {
namespace {

struct ReportCommandFlags {
  std::vector<std::string> runs;
  ReportFlags report;
  bool anonymize = false;
};

ExitCode run_report(const ReportCommandFlags& flags, Invocation& invocation) {
  std::vector<Run> runs;
  for (const std::string& reference : flags.runs) {
    Run run = invocation.store().load(reference);
    if (std::none_of(runs.begin(), runs.end(),
                     [&](const Run& other) { return other.id == run.id; })) {
      runs.push_back(std::move(run));
    }
  }
  if (runs.empty()) runs = latest_run_of_each_command(invocation.store());
  print_output(printable(flags.report.write(std::move(runs), flags.anonymize, invocation)) + "\n",
               invocation.reporter());
  return kDone;
}

}  // namespace

void add_report_command(Command& root) {
  const auto flags = std::make_shared<ReportCommandFlags>();
  Command command =
      root.add_command("report", "Write stored runs as one HTML file that needs no network",
                       "report last --anonymize -o report.html");
  command.allow_many("RUN", flags->runs,
                     "Ids from 'runs', or last (default: the latest of each command)");
  flags->report.declare_output(command);
  declare_anonymize(command, flags->anonymize);
  command.on_run([flags](Invocation& invocation) { return run_report(*flags, invocation); });
}

}  // namespace dyno
