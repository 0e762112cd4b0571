#include "runner/probe.h"

#include "base/error.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "runner/run_recorder.h"

namespace dyno {
namespace {

struct ProbeFlags {
  bool force = false;
  FormatFlags output;
};

ExitCode run_probe(const ProbeFlags& flags, const std::vector<std::string>& arguments) {
  const Format format = flags.output.format();
  const Machine machine = survey_machine();
  RunRecorder recorder("probe", arguments, machine);
  const ProbeOutcome outcome = obtain_fingerprint(machine, flags.force);
  Run& run = recorder.run();
  run.set_results(outcome.fingerprint.results);
  run.complete = true;
  // A cached probe is no new measurement: it is not stored again, and keeps its own date.
  if (outcome.cached) {
    run.started = outcome.fingerprint.measured;
  } else {
    recorder.save(/*complete=*/true);
  }
  print_output(render_run(run, format, output_style()));
  if (outcome.cached) {
    print_note(fmt::format("Cached from {}. Measure again with --force.", run.started));
  }
  return kDone;
}

}  // namespace

void add_probe_command(Command& root) {
  const auto flags = std::make_shared<ProbeFlags>();
  Command command = root.add_command(
      "probe", "Measure the machine's bandwidth and arithmetic ceilings", "probe --force");
  command.flag("--force", flags->force, "Measure again, even if the figures are cached");
  flags->output.declare(command);
  command.on_run([flags](const auto& arguments) { return run_probe(*flags, arguments); });
}

}  // namespace dyno
