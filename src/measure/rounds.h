#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "hardware/load_watch.h"
#include "hardware/survey.h"
#include "measure/disturbances.h"
#include "measure/invocation.h"
#include "stats/round_budget.h"
#include "stats/series.h"

// What the commands that measure in rounds have in common.
namespace dyno {

// What the user asked for. An option that they left open is absent.
struct RoundOptions {
  std::optional<int> rounds{};
  std::optional<double> budget_seconds{};
  std::optional<double> precision{};
  double threshold = kDefaultThreshold;
  double cooldown_seconds = 0;
  // This is set by --compare: a slowdown in a gating comparison is confirmed, and fails the run.
  bool gates = false;
  // This is set by --against.
  bool has_named_baseline = false;

  // A verdict that the user asked for gets the same tests on both sides, and all of its rounds.
  bool asks_for_verdict() const { return gates || has_named_baseline; }
  Warning precision_warning() const;
};

// Runs each round under the machine lock, and watches for other load while it runs.
class RoundGuard {
 public:
  RoundGuard(const Machine& machine, double cooldown_seconds, Invocation& invocation);

  void run(const std::function<void()>& round);

  // Takes one sample inside a round, and repeats it if other load disturbed it (LoadWatch::take).
  Disturbance take(const std::function<void()>& sample, const Workers& workers = {}) {
    return watch_.take(sample, workers);
  }

  Disturbance wait_until_quiet() { return watch_.wait_until_quiet(); }

  const Conditions& conditions() const { return conditions_; }

 private:
  Invocation& invocation_;
  std::vector<int> cpus_;
  double cooldown_seconds_;
  Conditions conditions_;
  LoadWatch watch_{cpus_, invocation_.reporter()};
};

// Says that a budget ended the planned rounds early. `whose` comes before the word "budget", so it
// is "the" or "ollama's".
Warning budget_warning(std::string_view whose, const RoundBudget& budget);
// Gives a warning if there are more threads than CPUs that this process may use.
std::optional<Warning> thread_warning(int threads, const Machine& machine);

// Names the round that is about to run: "Round 3 of 6", or after the planned ones "Extra round 1".
std::string round_title(const RoundBudget& budget);

}  // namespace dyno
