#pragma once

#include <functional>

#include "hardware/load_watch.h"
#include "hardware/survey.h"
#include "measure/disturbances.h"
#include "stats/series.h"

// What `bench` and `kernels` share about their rounds.
namespace dyno {

// What the user asked for. What they left open is absent.
struct RoundOptions {
  std::optional<int> rounds;
  std::optional<double> budget_seconds;
  std::optional<double> precision;
  double threshold = kDefaultThreshold;
  double cooldown_seconds = 0;
  bool gates = false;  // A slower row is to be confirmed, and then fails the run.

  // For a table with this many comparisons, which may be none.
  SamplingRule rule(int compared_rows) const;

  // When to give up on the precision, given what the planned rounds took.
  double refining_seconds(double planned_seconds) const;
  Warning precision_warning() const;
};

// Runs each round alone on the machine, and watches what else happens meanwhile.
class RoundGuard {
 public:
  RoundGuard(const Machine& machine, double cooldown_seconds);

  void run(const std::function<void()>& round);

  // Inside a round, takes one sample as LoadWatch::take does.
  Disturbance take(const std::function<void()>& sample, const Workers& workers = {}) {
    return watch_.take(sample, workers);
  }

  Disturbance wait_until_quiet() { return watch_.wait_until_quiet(); }

  const Conditions& conditions() const { return conditions_; }

 private:
  std::vector<int> cpus_;
  double cooldown_seconds_;
  Conditions conditions_;
  LoadWatch watch_{cpus_};
};

// `whose` reads as in "the budget" or "ollama's budget".
Warning budget_warning(std::string_view whose, double budget_seconds, int rounds,
                       int planned_rounds);
std::optional<Warning> thread_warning(int threads, const Machine& machine);

// "Round 3 of 6", and after the planned ones "Extra round 1".
std::string round_title(int round, int planned_rounds);

}  // namespace dyno
