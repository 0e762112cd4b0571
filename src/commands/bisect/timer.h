#pragma once

#include <map>
#include <span>

#include "commands/bisect/builds.h"
#include "commands/bisect/journal.h"
#include "measure/hang_limit.h"
#include "measure/rounds.h"

namespace dyno::bisect {

// Builds commits, and times them in interleaved rounds. Each turn is a fresh process.
class CommitTimer {
 public:
  CommitTimer(Builds& builds, BackendSpec spec, const ModelSource& source, TensorType kv_type,
              RoundGuard& guard, Invocation& invocation);

  // Times each commit once, in the order of round `number`. If one of `skippable` fails to build
  // or to run, the round says so. Any other failure is thrown.
  TimedRound run(const std::vector<Commit>& commits, const Workload& workload, int number,
                 std::span<const Commit> skippable);

 private:
  struct Built {
    std::unique_ptr<Backend> backend;
    std::optional<Precedent> precedent{};
  };

  Built& built(const Commit& commit);
  Round take_turn(const Commit& commit, const Workload& workload);

  Builds& builds_;
  BackendSpec spec_;
  const ModelSource& source_;
  HangLimit hang_limit_;
  RoundGuard& guard_;
  Invocation& invocation_;
  std::map<std::string, Built> built_;
  std::optional<Precedent> slowest_;
};

}  // namespace dyno::bisect
