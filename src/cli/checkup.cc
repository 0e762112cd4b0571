#include "runner/checkup.h"

#include "cli/measuring.h"

namespace dyno {
namespace {

struct CheckupFlags {
  std::string model;
  MeasuringFlags measuring;
};

ExitCode run_checkup(CheckupFlags& flags, const std::vector<std::string>& arguments) {
  if (!flags.measuring.report.file) flags.measuring.report.file = kUsualReportFile;
  const Machine machine = survey_machine_and_gpus();
  Measurement measurement(flags.measuring, "checkup", arguments, machine);
  const ModelSource source(flags.model.empty() ? checkup_model() : flags.model);
  Checkup checkup(source, machine);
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
  flags->measuring.report.declare_output(command);
  flags->measuring.output.declare(command);
  command.on_run([flags](const auto& arguments) { return run_checkup(*flags, arguments); });
}

}  // namespace dyno
