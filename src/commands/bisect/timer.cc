#include "commands/bisect/timer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "measure/step_status.h"
#include "stats/interleave.h"

namespace dyno::bisect {
namespace {

class CommitFailed : public Error {
 public:
  CommitFailed(Commit failed, const std::string& reason)
      : Error("{}", reason), commit(std::move(failed)) {}

  Commit commit;
};

}  // namespace

CommitTimer::CommitTimer(Builds& builds, BackendSpec spec, const ModelSource& source,
                         TensorType kv_type, RoundGuard& guard, Invocation& invocation)
    : builds_(builds),
      spec_(std::move(spec)),
      source_(source),
      hang_limit_(source.header(), kv_type, std::nullopt),
      guard_(guard),
      invocation_(invocation) {}

CommitTimer::Built& CommitTimer::built(const Commit& commit) {
  if (built_.contains(commit.hash)) return built_.at(commit.hash);
  Path tree;
  try {
    tree = builds_.tree_of(commit);
  } catch (const BuildFailed& failure) {
    throw CommitFailed(commit, failure.what());
  }
  Built own;
  StepStatus status;
  status.attempt([&] {
    own.backend = make_backend_in(tree, spec_, invocation_.reporter());
    own.backend->prepare(source_, Deadline(hang_limit_.start_seconds()));
  });
  // A build may exit with 0 and make no program, for a cause that the user goes on to fix.
  if (own.backend == nullptr) builds_.forget(commit);
  if (!status.is_running()) throw CommitFailed(commit, status.reason);
  return built_[commit.hash] = std::move(own);
}

// A commit's first turn may take as long as the others' speeds allow, so a hang is soon noticed.
Round CommitTimer::take_turn(const Commit& commit, const Workload& workload) {
  Built& own = built(commit);
  const std::optional<Precedent>& precedent = own.precedent ? own.precedent : slowest_;
  const Deadline deadline(hang_limit_.seconds_for(workload, precedent ? &*precedent : nullptr));
  const Stopwatch stopwatch;
  Round round;
  StepStatus status;
  status.attempt([&] {
    round = own.backend->run_round(workload, deadline);
    for (const std::optional<double>& speed : round.tokens_per_second) {
      if (!speed || *speed <= 0 || !std::isfinite(*speed)) throw Error("gave no speed for a test");
    }
  });
  if (!status.is_running()) throw CommitFailed(commit, "its run failed: " + status.reason);
  own.precedent = {workload, stopwatch.seconds()};
  if (!slowest_ || own.precedent->seconds > slowest_->seconds) slowest_ = own.precedent;
  return round;
}

TimedRound CommitTimer::run(const std::vector<Commit>& commits, const Workload& workload,
                            int number, std::span<const Commit> skippable) {
  TimedRound timed{.speeds = std::vector<std::vector<double>>(commits.size())};
  std::vector<size_t> arms(commits.size());
  std::iota(arms.begin(), arms.end(), 0);
  const auto take_turns = [&] {
    interleave_round(arms, number, [&](size_t arm) {
      const Round round = take_turn(commits[arm], workload);
      timed.speeds[arm].clear();
      for (const std::optional<double>& speed : round.tokens_per_second) {
        timed.speeds[arm].push_back(speed.value());
      }
      timed.device = round.device;
      timed.threads = round.settings.get(setting_key::kThreads).value_or(workload.threads);
      timed.kv_type =
          round.settings.get(setting_key::kKvType).value_or(to_lower(type_name(workload.kv_type)));
      timed.is_remote = built(commits[arm]).backend->workers().kind == Workers::Kind::kRemote;
    });
  };
  try {
    for (const Commit& commit : commits) built(commit);
    invocation_.reporter().progress(
        fmt::format("Timing {}, round {}", commits[1].short_hash(), number + 1));
    // A disturbed round is repeated whole, so that its turns stay together.
    guard_.run(
        [&] { timed.disturbance = guard_.take(take_turns, built(commits[0]).backend->workers()); });
  } catch (const CommitFailed& failure) {
    const auto has_failed = [&](const Commit& own) { return own.hash == failure.commit.hash; };
    const std::string named =
        fmt::format("{} cannot be timed, because {}", failure.commit.short_hash(), failure.what());
    if (std::none_of(skippable.begin(), skippable.end(), has_failed)) throw Error("{}", named);
    return {.failure = has_failed(commits[1]) ? failure.what() : named};
  }
  return timed;
}

}  // namespace dyno::bisect
