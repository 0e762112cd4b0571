#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/environment.h"
#include "commands/commands.h"
#include "commands/common/reporting.h"
#include "measure/baseline.h"
#include "measure/experiment.h"
#include "measure/invocation.h"
#include "measure/rounds.h"
#include "measure/run_recorder.h"

// The commands that measure in rounds share these flags, and the way that a run ends.
namespace dyno {

struct MeasuringFlags {
  std::optional<std::string> rounds;
  std::optional<std::string> budget;
  std::optional<std::string> save_baseline;
  std::optional<std::string> compare;
  std::optional<std::string> against;
  std::optional<std::string> threshold;
  std::optional<std::string> precision;
  std::optional<std::string> cooldown;
  bool skip_memory_check = false;
  FormatFlags output;
  ReportFlags report;

  void declare(Command& command, const std::string& budget_help);
  // Declares the same flags, except for those that choose or save a baseline.
  void declare_rounds(Command& command, const std::string& budget_help);
  // These two declare parts of those, for a command that has its own -r and --max-secs.
  void declare_against(Command& command);
  void declare_sampling(Command& command);
  RoundOptions options() const;
  // Throws UsageError if one of these flags was given to a form of a command that runs no rounds.
  void refuse_rounds(std::string_view command) const;
};

// Takes one run from its start to its exit code.
class Measurement {
 public:
  Measurement(const MeasuringFlags& flags, RunCommand command, const Machine& machine,
              Invocation& invocation);

  // Gives the saved runtime that --compare names. A run without our CPU engine has none, and its
  // backends are compared only with each other.
  std::optional<Manifest> saved_runtime(bool has_ours, size_t backends);

  // Sets the folder whose tuning profiles a new baseline keeps. With an empty one it keeps none.
  void keep_profiles(Path folder) { profiles_ = std::move(folder); }

  // Runs the experiment, stores and prints its results, and saves a baseline if that was asked for.
  ExitCode run(Experiment& experiment, bool fail_on_miss = false);

 private:
  void take_report(const Experiment& experiment);
  ExitCode finish(bool interrupted, bool failed, bool fail_on_miss);
  bool may_become_baseline() const;
  ExitCode outcome(bool failed, bool fail_on_miss) const;

  const MeasuringFlags& flags_;
  Invocation& invocation_;
  RunRecorder recorder_;
  Path profiles_ = profile_folder();
  std::optional<Baseline> baseline_;
  std::optional<BaselineDraft> draft_;
};

}  // namespace dyno
