#include <algorithm>
#include <ctime>

#include "base/os/environment.h"
#include "base/os/process.h"
#include "base/reporter.h"
#include "base/secrets.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "commands/common/reporting.h"
#include "commands/sweep/background.h"
#include "commands/sweep/dry_run.h"
#include "commands/sweep/sweep.h"
#include "measure/invocation.h"
#include "results/run.h"

namespace dyno {
namespace {

struct SweepFlags {
  std::string plan;
  bool dry_run = false;
  bool retry_failed = false;
  bool detach = false;
  bool status = false;
  FormatFlags output;
  ReportFlags report;
};

void show_status(const sweep::Plan& plan, const std::vector<sweep::Cell>& cells,
                 const FormatFlags& output, Reporter& reporter) {
  const sweep::Folder folder(plan.results, reporter);
  const sweep::Progress progress = folder.progress();
  output.print(sweep::recorded_run(folder, cells), reporter);
  if (!folder.is_claimed()) {
    return reporter.note(
        progress.total == 0
            ? fmt::format("No sweep has run in {}.", plan.results.string())
            : fmt::format("Not running; {} of {} cells are done.", progress.done, progress.total));
  }
  if (progress.cell.empty()) return reporter.note("Running: between cells, or in its preflight.");
  const auto seconds_left = static_cast<double>(
      std::max<int64_t>(0, unix_seconds(progress.expected_end) - std::time(nullptr)));
  reporter.note(fmt::format(
      "Running as process {}; {} of {} cells are done{}. Now: {}", progress.process, progress.done,
      progress.total,
      progress.expected_end.empty() ? "" : ", about " + format_duration(seconds_left) + " left",
      progress.cell));
}

// Forks, and returns true in the process that is to go on.
bool go_to_background(const sweep::Plan& plan, const SweepFlags& flags, Reporter& reporter) {
  sweep::hold_off_sleep(reporter);  // This trial lets any warning reach the terminal.
  const Path output = plan.results / "sweep.out";
  reporter.clear_progress();
  const int child = continue_in_background(output);
  if (child == 0) return true;
  reporter.note(fmt::format(
      "It goes on as process {}, and writes to {}. Look in with: llm-dyno sweep {} --status", child,
      output.string(), flags.plan));
  return false;
}

ExitCode run_cells(const sweep::Plan& plan, const std::vector<sweep::Cell>& cells,
                   const SweepFlags& flags, Invocation& invocation) {
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  RunRecorder recorder(RunCommand::kSweep, machine, invocation);
  // A stored run may be shared, so it leaves out the values, which are hosts and paths.
  for (const sweep::Override& used : plan.overrides) {
    if (!used.is_applied()) continue;
    recorder.run().advice.push_back(
        {AdviceCode::kOverridden, "",
         fmt::format("{} overrode the plan's '{}'.", used.variable, used.key)});
  }
  sweep::Sweep sweep(plan, cells, machine, recorder, flags.retry_failed, invocation);
  bool interrupted = false;
  try {
    const bool detaches = sweep.preflight() > 0 && flags.detach;
    if (detaches && !go_to_background(plan, flags, invocation.reporter())) {
      return sweep.has_left_out_cells() ? kFailed : kDone;
    }
    const auto inhibitor = detaches ? sweep::hold_off_sleep(invocation.reporter()) : nullptr;
    sweep.run();
  } catch (const Interrupted&) {
    interrupted = true;
  } catch (const Error&) {
    sweep.save_run();
    throw;
  }
  sweep.save_run();
  const Run& run = recorder.run();
  flags.output.print(run, invocation.reporter());
  if (recorder.is_saved()) {
    invocation.reporter().note(fmt::format("Saved. See it again with: llm-dyno show {}", run.id));
  }
  const auto is_recorded_failure = [](const Result& result) {
    return sweep::fails_its_cell(result) && result.metrics.has(metric_key::kLog);
  };
  if (std::any_of(run.results.begin(), run.results.end(), is_recorded_failure)) {
    invocation.reporter().note("Failed cells run again with --retry-failed.");
  }
  const bool has_report = flags.report.write_if_asked(run, flags.output.anonymize, invocation);
  if (interrupted) return kInterrupted;
  const bool has_failure =
      std::any_of(run.results.begin(), run.results.end(), sweep::fails_its_cell);
  return has_report && !has_failure ? kDone : kFailed;
}

ExitCode run_sweep(const SweepFlags& flags, Invocation& invocation) {
  flags.output.format();
  if ((flags.status || flags.dry_run) && (flags.detach || (flags.status && flags.dry_run))) {
    throw UsageError("give only one of --dry-run, --detach and --status.");
  }
  if (flags.dry_run) {
    refuse_flags("'sweep --dry-run'", {{"--json or --format", flags.output.is_given()},
                                       {"--anonymize", flags.output.anonymize},
                                       {"--html", flags.report.file.has_value()},
                                       {"--open", flags.report.open}});
  }
  refuse_flags("a sweep that runs nothing",
               {{"--retry-failed", flags.retry_failed && (flags.status || flags.dry_run)}});
  const sweep::Plan plan = sweep::read_plan(expand_home(flags.plan), invocation.reporter());
  for (const sweep::Override& variable : plan.overrides) {
    invocation.reporter().note(variable.describe());
  }
  const std::vector<sweep::Model> models = sweep::find_models(plan, invocation.reporter());
  const std::vector<sweep::Cell> cells = sweep::list_cells(plan, models);
  if (flags.dry_run) {
    print_output(printable(without_secrets(sweep::dry_run(plan, cells))), invocation.reporter());
  } else if (flags.status) {
    show_status(plan, cells, flags.output, invocation.reporter());
    if (!flags.report.write_if_asked(
            sweep::recorded_run(sweep::Folder(plan.results, invocation.reporter()), cells),
            flags.output.anonymize, invocation)) {
      return kFailed;
    }
  } else {
    return run_cells(plan, cells, flags, invocation);
  }
  return kDone;
}

}  // namespace

void add_sweep_command(Command& root) {
  const auto flags = std::make_shared<SweepFlags>();
  Command command = root.add_command(
      "sweep", "Run models x environments x contexts, on one host or over RPC; resumable",
      "sweep plan.toml --dry-run");
  command.require("PLAN", flags->plan,
                  "A TOML file; start from the manual's examples/one-host.toml");
  command.flag("--dry-run", flags->dry_run, "Print every command, and run nothing");
  command.flag("--retry-failed", flags->retry_failed, "Run failed cells again too");
  command.flag("--detach", flags->detach,
               "After the preflight, go on without the terminal, and hold off sleep");
  command.flag("--status", flags->status, "Show how far the plan's sweep has come");
  flags->output.declare(command);
  flags->report.declare_html(command);
  command.on_run([flags](Invocation& invocation) { return run_sweep(*flags, invocation); });
}

}  // namespace dyno
