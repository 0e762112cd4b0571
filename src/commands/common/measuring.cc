#include "commands/common/measuring.h"

#include <algorithm>
#include <functional>

#include "backends/runtime/runtime_catalog.h"
#include "backends/spec.h"
#include "base/reporter.h"
#include "commands/common/flag_values.h"
#include "results/run.h"

namespace dyno {
namespace {

constexpr int kMaxRoundsFlag = 10'000;

// A slowdown is what a bisect sets out to find, and so fails no gate.
bool has_regression(const Run& run) {
  return !run.bisection &&
         std::any_of(run.comparisons.begin(), run.comparisons.end(),
                     [](const Comparison& comparison) { return comparison.confirmed; });
}

bool has_primary_comparison(const Run& run) {
  return !std::all_of(run.comparisons.begin(), run.comparisons.end(),
                      std::mem_fn(&Comparison::is_advisory));
}

}  // namespace

void MeasuringFlags::declare(Command& command, const std::string& budget_help) {
  declare_rounds(command, budget_help);
  command.named_flag("--save-baseline", kDefaultBaselineName, save_baseline,
                     "Keep a copy of this build to compare with; =NAME names it");
  command.named_flag("--compare", kDefaultBaselineName, compare,
                     "Run beside a saved baseline, or =NAME; exit 3 if confirmed slower");
  declare_against(command);
}

void MeasuringFlags::declare_against(Command& command) {
  command.option("--against", "LABEL", against,
                 "Compare the other backends with this one (default: the first)");
}

void MeasuringFlags::declare_rounds(Command& command, const std::string& budget_help) {
  command.option("-r,--rounds", "N", rounds,
                 "Rounds, each in a fresh process (default 6; more to compare)");
  command.option("--max-secs", "S", budget, budget_help);
  declare_sampling(command);
}

void MeasuringFlags::declare_sampling(Command& command) {
  command.option("--threshold", "P%", threshold, kThresholdHelp);
  command.option("--precision", "P%", precision,
                 "Add rounds until each interval is within this, as in 1%");
  command.option("--cooldown", "S", cooldown, "Pause between rounds");
  command.flag("--no-memory-check", skip_memory_check, kMemoryCheckHelp);
  output.declare(command);
  report.declare_html(command);
}

RoundOptions MeasuringFlags::options() const {
  RoundOptions parsed;
  if (rounds) parsed.rounds = parse_count("-r", *rounds, 1, kMaxRoundsFlag);
  if (budget) parsed.budget_seconds = parse_seconds("--max-secs", *budget);
  if (precision) parsed.precision = parse_percent("--precision", *precision);
  if (threshold) parsed.threshold = parse_percent("--threshold", *threshold, /*may_be_zero=*/true);
  if (cooldown) {
    parsed.cooldown_seconds = parse_seconds("--cooldown", *cooldown, /*may_be_zero=*/true);
  }
  parsed.gates = compare.has_value();
  parsed.has_named_baseline = against.has_value();
  return parsed;
}

void MeasuringFlags::refuse_rounds(std::string_view command) const {
  refuse_flags(command, {{"-r", rounds.has_value()},
                         {"--max-secs", budget.has_value()},
                         {"--threshold", threshold.has_value()},
                         {"--precision", precision.has_value()},
                         {"--cooldown", cooldown.has_value()},
                         {"--compare", compare.has_value()},
                         {"--against", against.has_value()},
                         {"--save-baseline", save_baseline.has_value()},
                         {"--no-memory-check", skip_memory_check}});
}

Measurement::Measurement(const MeasuringFlags& flags, RunCommand command, const Machine& machine,
                         Invocation& invocation)
    : flags_(flags), invocation_(invocation), recorder_(command, machine, invocation) {
  flags.output.format();  // This refuses a wrong format before any time is spent.
  const std::vector<std::string>& arguments = invocation.arguments();
  // An empty name usually comes from an unset shell variable, so it must not mean the default one.
  for (const char* flag : {"--save-baseline=", "--compare="}) {
    if (std::count(arguments.begin(), arguments.end(), flag) > 0) {
      throw UsageError("{} needs a name after the '='.", flag);
    }
  }
}

std::optional<Manifest> Measurement::saved_runtime(bool has_ours, size_t backends) {
  if (backends == 1 && !flags_.compare && !flags_.save_baseline) {
    refuse_flags("a run of one backend without --compare",
                 {{"--threshold", flags_.threshold.has_value()}});
  }
  const bool gates_on_first = flags_.compare == kDefaultBaselineName && backends > 1;
  if (!has_ours && (flags_.save_baseline || (flags_.compare && !gates_on_first))) {
    throw UsageError(
        "a saved baseline is a copy of our own runtime. To compare two builds of llama.cpp, name "
        "both, as in: --backend llama=OLD --backend llama=NEW --compare");
  }
  if (!has_ours || !flags_.compare) return std::nullopt;
  baseline_ = load_baseline(flags_.compare.value());
  recorder_.run().baseline = baseline_->description;
  return baseline_->manifest;
}

ExitCode Measurement::run(Experiment& experiment, bool fail_on_miss) {
  invocation_.warn_of_unreadable_runtimes();
  if (flags_.save_baseline) {
    draft_.emplace(*flags_.save_baseline, choose_runtime("cpu"), recorder_.run().id);
  }
  bool interrupted = false;
  try {
    experiment.run([&] {
      take_report(experiment);
      recorder_.save(/*complete=*/false);
    });
  } catch (const Interrupted&) {
    interrupted = true;
  }
  take_report(experiment);
  return finish(interrupted, experiment.any_failed(recorder_.run()), fail_on_miss);
}

void Measurement::take_report(const Experiment& experiment) {
  experiment.report(recorder_.run());
  recorder_.run().withhold_disturbed_verdicts();
}

ExitCode Measurement::outcome(bool failed, bool fail_on_miss) const {
  const Run& run = recorder_.run();
  const auto any_target = [&](auto is) {
    return fail_on_miss && std::any_of(run.targets.begin(), run.targets.end(), is);
  };
  if (has_regression(run) || any_target([](const TargetOutcome& target) {
        return target.status == TargetStatus::kMissed;
      })) {
    return kGateFailed;
  }
  if (flags_.compare && !has_primary_comparison(run)) {
    invocation_.reporter().error(
        run.comparisons.empty()
            ? "no test ran on both builds, so nothing was compared. The reasons are in the results."
            : "no test ran on both a build and its own baseline, so nothing was compared that "
              "--compare can judge. The other verdicts are for information only.");
    return kFailed;
  }
  // A target whose case could not run has not been shown to be met.
  const bool unproven = any_target(std::mem_fn(&TargetOutcome::is_unproven));
  return failed || unproven ? kFailed : kDone;
}

// A failure of the old baseline, or of another engine, says nothing against this build.
bool Measurement::may_become_baseline() const {
  const Run& run = recorder_.run();
  bool any_ran = false;
  for (const Result& result : run.results) {
    if (!capabilities_of(result).can_be_baseline || result.is_saved_baseline()) continue;
    if (result.is_failure() || result.has_warning(WarningCode::kGarbage)) return false;
    any_ran |= result.status == Status::kOk;
  }
  if (flags_.compare && !has_primary_comparison(run)) return false;
  return run.complete && any_ran &&
         std::none_of(run.comparisons.begin(), run.comparisons.end(),
                      [](const Comparison& comparison) {
                        return !comparison.is_advisory && comparison.looks_slower();
                      });
}

ExitCode Measurement::finish(bool interrupted, bool failed, bool fail_on_miss) {
  recorder_.save(!interrupted);
  const Run& run = recorder_.run();
  // The baseline is saved first, because printing ends the program if the pipe has been closed.
  std::string baseline_note;
  std::string baseline_failure;
  try {
    if (draft_ && !may_become_baseline()) {
      throw Error("this run was interrupted, failed or looks slower");
    }
    if (draft_) baseline_note = draft_->commit(run, profiles_);
  } catch (const Error& failure) {
    baseline_failure = fmt::format("the baseline was not saved: {}.", failure.what());
  }
  flags_.output.print(run, invocation_.reporter());
  if (recorder_.is_saved()) {
    invocation_.reporter().note(fmt::format("Saved. See it again with: llm-dyno show {}", run.id));
  }
  failed |= !flags_.report.write_if_asked(run, flags_.output.anonymize, invocation_);
  if (!baseline_note.empty()) invocation_.reporter().note(baseline_note);
  if (!baseline_failure.empty()) invocation_.reporter().error(baseline_failure);
  return interrupted ? kInterrupted : outcome(failed || !baseline_failure.empty(), fail_on_miss);
}

}  // namespace dyno
