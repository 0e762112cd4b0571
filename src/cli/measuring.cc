#include "cli/measuring.h"

#include <algorithm>

#include "backends/runtime_catalog.h"
#include "base/progress.h"
#include "cli/flag_values.h"

namespace dyno {
namespace {

constexpr int kMostRounds = 10'000;

bool has_regression(const Run& run) {
  return std::any_of(run.comparisons.begin(), run.comparisons.end(),
                     [](const Comparison& comparison) { return comparison.confirmed; });
}

}  // namespace

void MeasuringFlags::declare(Command& command, const std::string& budget_help) {
  command.option("-r,--rounds", "N", rounds,
                 "Rounds, each in a fresh process (default 6; more to compare)");
  command.option("--max-secs", "S", budget, budget_help);
  command.named_flag("--save-baseline", kDefaultBaselineName, save_baseline,
                     "Keep a copy of this build to compare with; =NAME names it");
  command.named_flag("--compare", kDefaultBaselineName, compare,
                     "Run beside a saved baseline, or =NAME; exit 3 if confirmed slower");
  command.option("--threshold", "P%", threshold, kThresholdHelp);
  command.option("--precision", "P%", precision,
                 "Add rounds until each interval is within this, as in 1%");
  command.option("--cooldown", "S", cooldown, "Pause between rounds");
  command.flag("--no-memory-check", skip_memory_check, kMemoryCheckHelp);
  output.declare(command);
}

RoundOptions MeasuringFlags::options() const {
  RoundOptions parsed;
  if (rounds) parsed.rounds = parse_count("-r", *rounds, 1, kMostRounds);
  if (budget) parsed.budget_seconds = parse_seconds("--max-secs", *budget);
  if (precision) parsed.precision = parse_percent("--precision", *precision);
  if (threshold) parsed.threshold = parse_percent("--threshold", *threshold, /*may_be_zero=*/true);
  if (cooldown)
    parsed.cooldown_seconds = parse_seconds("--cooldown", *cooldown, /*may_be_zero=*/true);
  parsed.gates = compare.has_value();
  return parsed;
}

Measurement::Measurement(const MeasuringFlags& flags, const std::string& command,
                         const std::vector<std::string>& arguments, const Machine& machine)
    : flags_(flags), format_(flags.output.format()), recorder_(command, arguments, machine) {}

Manifest Measurement::load_saved_runtime() {
  const Baseline baseline = load_baseline(flags_.compare.value());
  recorder_.run().baseline = baseline.description;
  return baseline.manifest;
}

void Measurement::start() {
  if (flags_.save_baseline)
    draft_.emplace(*flags_.save_baseline, choose_runtime("cpu"), recorder_.run().id);
}

ExitCode Measurement::outcome(bool failed, bool fail_on_miss) const {
  const Run& run = recorder_.run();
  const auto any_target = [&](auto is) {
    return fail_on_miss && std::any_of(run.targets.begin(), run.targets.end(), is);
  };
  if (has_regression(run) ||
      any_target([](const TargetOutcome& target) { return target.status == "missed"; })) {
    return kGateFailed;
  }
  if (flags_.compare && run.comparisons.empty()) {
    print_error(
        "no test ran on both builds, so nothing was compared. The reasons are in the results.");
    return kFailed;
  }
  if (flags_.compare &&
      std::none_of(run.comparisons.begin(), run.comparisons.end(),
                   [](const Comparison& comparison) { return comparison.interval; })) {
    print_warning(
        "there were too few rounds for any verdict, so no regression could have been found.");
  }
  // A target whose case could not run has not been shown to be met.
  const bool unproven = any_target(
      [](const TargetOutcome& target) { return !target.value && !target.result.empty(); });
  return failed || unproven ? kFailed : kDone;
}

ExitCode Measurement::finish(bool interrupted, bool failed, bool fail_on_miss) {
  recorder_.save(!interrupted);
  const Run& run = recorder_.run();
  print_output(render_run(run, format_, output_style()));
  if (recorder_.is_saved())
    print_note(fmt::format("Saved. See it again with: llm-dyno show {}", run.id));
  const ExitCode code = interrupted ? kInterrupted : outcome(failed, fail_on_miss);
  if (!draft_) return code;
  // A failure of the old baseline, or of another engine, says nothing against this build.
  const auto is_ours = [](const Result& result) {
    return result.backend == "cpu" && result.label != kBaselineLabel;
  };
  const auto any_of_ours = [&](std::initializer_list<Status> statuses) {
    return std::any_of(run.results.begin(), run.results.end(), [&](const Result& result) {
      return is_ours(result) && std::count(statuses.begin(), statuses.end(), result.status) > 0;
    });
  };
  if (!interrupted && !has_regression(run) && any_of_ours({Status::kOk}) &&
      !any_of_ours({Status::kError, Status::kTimeout})) {
    draft_->commit(run);
    return code;
  }
  print_warning(
      "the baseline was not saved, because this run was interrupted, failed or is slower.");
  return code == kDone ? kFailed : code;
}

}  // namespace dyno
