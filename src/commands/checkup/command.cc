#include "commands/checkup/checkup.h"

#include "commands/common/measuring.h"
#include "commands/common/work_flags.h"
#include "measure/invocation.h"

namespace dyno {
namespace {

struct CheckupFlags {
  std::string model;
  TuningFlags tuning;
  MeasuringFlags measuring;
};

ExitCode run_checkup(CheckupFlags& flags, Invocation& invocation) {
  if (!flags.measuring.report.file) flags.measuring.report.file = kDefaultReportFile;
  BenchRequest request;
  request.profiles = flags.tuning.profiles();
  request.tunes_at_startup = flags.tuning.tunes_at_startup();
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  Measurement measurement(flags.measuring, RunCommand::kCheckup, machine, invocation);
  const ModelSource source(flags.model.empty() ? checkup_model() : flags.model,
                           invocation.reporter());
  Checkup checkup(request, source, machine, invocation);
  return measurement.run(checkup);
}

}  // namespace

void add_checkup_command(Command& root) {
  const auto flags = std::make_shared<CheckupFlags>();
  Command command = root.add_command(
      "checkup", "Start here: ceilings, engines, advice and a report, in two minutes",
      "checkup --open");
  command.allow("MODEL", flags->model,
                std::string(kModelHelp) + " (default: a small one that is found)");
  flags->tuning.declare(command);
  flags->measuring.report.declare_output(command);
  flags->measuring.output.declare(command);
  command.on_run([flags](Invocation& invocation) { return run_checkup(*flags, invocation); });
}

}  // namespace dyno
