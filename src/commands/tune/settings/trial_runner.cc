#include "commands/tune/settings/trial_runner.h"

#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "measure/step_status.h"

namespace dyno {

TrialRunner::TrialRunner(const SearchRequest& request, Backend& backend, const ModelSource& source,
                         const Machine& machine, Invocation& invocation)
    : request_(request),
      backend_(backend),
      machine_(machine),
      hang_limit_(source.header(), TensorType::kF16, std::nullopt),
      guard_(machine, request.options.cooldown_seconds, invocation) {
  if (request.goal != Goal::kTurn) return;
  trials_.emplace(*request.served.scenario, source, request.served.context, invocation.reporter());
}

Workload TrialRunner::workload_with(const Path& model, const EngineSettings& settings) const {
  return {.model = model,
          .threads = machine_.placement.default_threads,
          .depths = {request_.depth},
          .machine_has_gpu = !machine_.gpus.empty(),
          .settings = settings,
          .chat_context = sizer_ ? sizer_->size().context : 0};
}

// A slot for each user is among the choices, and it divides the context between them.
void TrialRunner::size_conversations(const Path& model, const EngineSettings& settings,
                                     int planned_runs) {
  const traffic::Pilot pilot = trials_.value().pilot(backend_, workload_with(model, settings));
  const ServedWork& work = request_.served;
  const double share = request_.budget_seconds / planned_runs;
  std::optional<int> fair_context;
  if (pilot.room.context && pilot.room.kind != ServerRoom::Context::kGiven) {
    fair_context = *pilot.room.context / work.users;
  }
  sizer_.emplace(
      *work.scenario, pilot, traffic::TrialSizer::Demand{work.users, fair_context, work.context},
      traffic::TrialBudget{std::max(share - pilot.startup_seconds, share / 2), HUGE_VAL});
}

// Replies vary in length, so the time is that of a turn whose reply has the workload's own length.
double TrialRunner::seconds_of_turn(const Workload& workload, uint64_t number) {
  const traffic::TrialSizer& sizer = sizer_.value();
  // Slow settings must finish too, or the defaults could seem to fail.
  constexpr double kPatience = 5;
  traffic::TrialPlan plan = sizer.plan(traffic::Load::of_users(request_.served.users));
  plan.stop_seconds *= kPatience;
  plan.abort_seconds *= kPatience;
  const traffic::Trial trial = trials_.value().run(backend_, workload, plan, number, "");
  device_ = trial.setup.device;
  traffic::Figures figures;
  figures.add(trial.log, {}, HUGE_VAL);
  if (figures.failed > 0) throw Error("{}", figures.last_failure);
  if (figures.was_stopped) throw Error("it was too slow to finish its conversations in time");
  const std::optional<double> seconds = figures.turn_seconds(sizer.reply_tokens_per_turn());
  if (!seconds) throw Error("no reply was long enough to show a speed");
  figures_[workload.settings.value()].add(trial.log, {}, HUGE_VAL);
  return *seconds;
}

double TrialRunner::seconds_of(const Workload& workload) {
  const int depth = workload.depths.front();
  const auto precedent = precedents_.find(depth);
  const Deadline deadline(hang_limit_.seconds_for(
      workload, precedent == precedents_.end() ? nullptr : &precedent->second));
  const Stopwatch stopwatch;
  const Round round = backend_.run_round(workload, deadline);
  precedents_.try_emplace(depth, Precedent{workload, stopwatch.seconds()});
  device_ = round.device;
  const double speed = round.tokens_per_second.at(0).value_or(0);
  if (!(speed > 0 && std::isfinite(speed))) {
    const bool has_fault = !round.requests.empty() && !round.requests[0].faults.empty();
    throw Error("{}", has_fault ? round.requests[0].faults.back() : "reported no speed");
  }
  return workload.tests().front().tokens / speed;
}

double TrialRunner::seconds_of_tests(Workload workload) {
  Workload reply = workload;
  workload.prompt_sizes = {request_.prompt_tokens};
  reply.generation_sizes = {request_.generated_tokens};
  reply.depths = {request_.depth + request_.prompt_tokens};
  const double prompt_seconds = request_.prompt_tokens > 0 ? seconds_of(workload) : 0;
  return prompt_seconds + (request_.generated_tokens > 0 ? seconds_of(reply) : 0);
}

double TrialRunner::measure(const Path& model, const EngineSettings& settings, SearchStage stage) {
  const Workload workload = workload_with(model, settings);
  // The race runs the same conversations throughout. Each later pair has new ones.
  const uint64_t number = stage == SearchStage::kSearch ? 0 : ++runs_made_[{stage, settings}];
  double work_seconds = 0;
  double run_seconds = 0;  // Unlike work_seconds, this includes starting up and loading the model.
  StepStatus outcome;
  // The guard runs this again if other load disturbed it.
  const auto run_once = [&] {
    const Stopwatch stopwatch;
    outcome = {};
    outcome.attempt([&] {
      work_seconds = sizer_ ? seconds_of_turn(workload, number) : seconds_of_tests(workload);
    });
    run_seconds = stopwatch.seconds();
  };
  guard_.run([&] {
    if (const Disturbance disturbance = guard_.take(run_once, backend_.workers())) {
      disturbances_.emplace(stage, *disturbance);
    }
  });
  cost_.seconds += run_seconds;
  ++cost_.runs;
  if (!outcome.is_running()) throw Error("{}", outcome.reason);
  return 1 / work_seconds;
}

}  // namespace dyno
