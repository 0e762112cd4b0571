#include "measure/rounds.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/os/interrupt.h"
#include "base/reporter.h"
#include "measure/machine_lock.h"

namespace dyno {

Warning RoundOptions::precision_warning() const {
  return {WarningCode::kImprecise,
          fmt::format("an interval was still wider than {:g}% when the time or the rounds ran out. "
                      "Raise --max-secs, measure fewer tests, or ask for less.",
                      100 * precision.value_or(0))};
}

RoundGuard::RoundGuard(const Machine& machine, double cooldown_seconds, Invocation& invocation)
    : invocation_(invocation),
      cpus_(machine.placement.cpus),
      cooldown_seconds_(cooldown_seconds),
      conditions_{.cpus = static_cast<int>(cpus_.size()),
                  .power_saving = power_saving_setting(cpus_)} {}

void RoundGuard::run(const std::function<void()>& round) {
  // The lock covers the cooldown too, or another run could keep the machine warm.
  const MachineLock::Held held = invocation_.lock().hold();
  if (conditions_.seconds > 0 && cooldown_seconds_ > 0) {
    invocation_.reporter().progress("Cooling down");
    pause_for(cooldown_seconds_);
  }
  const Activity before = read_activity(cpus_);
  const Stopwatch stopwatch;
  round();
  conditions_.seconds += stopwatch.seconds();
  conditions_.activity.add_difference(before, read_activity(cpus_));
}

Warning budget_warning(std::string_view whose, const RoundBudget& budget) {
  return {
      WarningCode::kBudgetSpent,
      fmt::format("{} budget of {} s ran out after {} of {} rounds. Raise --max-secs for the rest.",
                  whose, budget.limit_seconds(), budget.rounds_done(), budget.planned_rounds())};
}

std::optional<Warning> thread_warning(int threads, const Machine& machine) {
  if (threads <= machine.placement.max_threads) return std::nullopt;
  return Warning{
      WarningCode::kTooManyThreads,
      fmt::format("{} threads take turns on the {} CPUs that this process may use. Lower -t.",
                  threads, machine.placement.max_threads)};
}

std::string round_title(const RoundBudget& budget) {
  const int round = budget.rounds_done() + 1;
  return budget.is_in_planned_rounds()
             ? fmt::format("Round {} of {}", round, budget.planned_rounds())
             : fmt::format("Extra round {}", round - budget.planned_rounds());
}

}  // namespace dyno
