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
      guard_(machine, request.options.cooldown_seconds, invocation) {}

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

double TrialRunner::measure(const Path& model, const EngineSettings& settings, SearchStage stage) {
  Workload prompt{.model = model,
                  .threads = machine_.placement.default_threads,
                  .depths = {request_.depth},
                  .machine_has_gpu = !machine_.gpus.empty(),
                  .settings = settings};
  Workload reply = prompt;
  prompt.prompt_sizes = {request_.prompt_tokens};
  reply.generation_sizes = {request_.generated_tokens};
  reply.depths = {request_.depth + request_.prompt_tokens};
  double work_seconds = 0;
  double run_seconds = 0;  // Unlike work_seconds, this includes starting up and loading the model.
  StepStatus outcome;
  // The guard runs this again if other load disturbed it.
  const auto run_once = [&] {
    const Stopwatch stopwatch;
    work_seconds = 0;
    outcome = {};
    outcome.attempt([&] {
      if (request_.prompt_tokens > 0) work_seconds += seconds_of(prompt);
      if (request_.generated_tokens > 0) work_seconds += seconds_of(reply);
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
