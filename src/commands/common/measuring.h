#pragma once

#include "base/error.h"
#include "base/os/environment.h"
#include "commands/commands.h"
#include "commands/common/reporting.h"
#include "measure/baseline.h"
#include "measure/rounds.h"
#include "measure/run_recorder.h"

// What the commands that measure in rounds share: their flags, and how a run ends.
namespace dyno {

struct MeasuringFlags {
  std::optional<std::string> rounds;
  std::optional<std::string> budget;
  std::optional<std::string> save_baseline;
  std::optional<std::string> compare;
  std::optional<std::string> threshold;
  std::optional<std::string> precision;
  std::optional<std::string> cooldown;
  bool skip_memory_check = false;
  FormatFlags output;
  ReportFlags report;

  void declare(Command& command, const std::string& budget_help);
  void declare_rounds(Command& command, const std::string& budget_help);  // Without baselines.
  RoundOptions options() const;
  // For a use of a command that runs no rounds.
  void refuse_rounds(std::string_view command) const;
};

// One run, from its start to its exit code.
class Measurement {
 public:
  Measurement(const MeasuringFlags& flags, RunCommand command,
              const std::vector<std::string>& arguments, const Machine& machine);

  // The runtime that --compare names. Without our engine among the `backends` there is none, and
  // the first of them is the baseline.
  std::optional<Manifest> saved_runtime(bool has_ours, size_t backends);

  // The folder whose tuning profiles a new baseline keeps; empty for none.
  void keep_profiles(Path folder) { profiles_ = std::move(folder); }

  // Runs a Bench, a KernelBench or a Tune, stores and prints what it found, and saves a baseline if
  // asked.
  template <class Runner>
  ExitCode run(Runner& runner, bool fail_on_miss = false) {
    start();
    bool interrupted = false;
    try {
      runner.run([&] {
        report(runner);
        recorder_.save(/*complete=*/false);
      });
    } catch (const Interrupted&) {
      interrupted = true;
    }
    report(runner);
    return finish(interrupted, runner.any_failed(recorder_.run()), fail_on_miss);
  }

 private:
  template <class Runner>
  void report(const Runner& runner) {
    runner.report(recorder_.run());
    recorder_.run().withhold_disturbed_verdicts();
  }

  void start();
  ExitCode finish(bool interrupted, bool failed, bool fail_on_miss);
  bool may_become_baseline() const;
  ExitCode outcome(bool failed, bool fail_on_miss) const;

  const MeasuringFlags& flags_;
  RunRecorder recorder_;
  Path profiles_ = profile_folder();
  std::optional<Baseline> baseline_;
  std::optional<BaselineDraft> draft_;
};

}  // namespace dyno
