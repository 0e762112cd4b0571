#include "compute/tuner/race.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "stats/duel.h"
#include "stats/halving.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

// One sample may have been interrupted, so no plan is dropped before it has two.
constexpr int kMinRounds = 2;
constexpr int kMaxRounds = 60;
// A plan that takes this multiple of the leader's time is dropped at once.
constexpr double kHopelessRatio = 1.25;
// When time is short, the slower half of the plans is dropped after this many rounds.
constexpr double kMinRoundsPerStage = 2;
// However much time there is, a stage has no more rounds than this.
constexpr double kMaxRoundsPerStage = 9;
constexpr size_t kFinalists = 2;
// The halving may use this share of the time. The rest is for the duel with the heuristic.
constexpr double kHalvingShare = 0.7;
// A duel that has fewer pairs than this when time runs out decides nothing.
constexpr int kMinPairs = 6;
constexpr int kMaxPairs = 61;

// An audit times every plan this many times before it drops any.
constexpr int kAuditRounds = 9;
constexpr size_t kAuditFinalists = 8;
constexpr int kAuditFinalRounds = 30;
constexpr int kAuditPairs = 101;

// Checks and times a trial's plans. A plan that fails is left out with a warning, but a failure of
// the heuristic is an error, since there is nothing to fall back on.
class PlanTimer {
 public:
  PlanTimer(const Trial& trial, std::vector<std::string>& warnings)
      : trial_(trial), warnings_(warnings) {}

  bool is_correct(const Plan& plan) {
    return attempt(plan, [&] {
      if (trial_.is_correct && !trial_.is_correct(plan)) throw Error("its answer is wrong");
    });
  }

  double seconds(const Plan& plan) const {
    const double time = trial_.sample_seconds(plan);
    if (!(time > 0 && std::isfinite(time))) throw Error("it was timed at {} s", time);
    return time;
  }

  std::optional<double> try_seconds(const Plan& plan) {
    std::optional<double> time;
    attempt(plan, [&] { time = seconds(plan); });
    return time;
  }

  // Returns the plans that are left, the fastest first. The heuristic cannot fail without
  // throwing, but it can be dropped, and the others can then all fail.
  std::vector<Plan> rank(const std::vector<Plan>& plans, const HalvingRule& rule) {
    std::vector<Plan> ranked = successive_halving<Plan>(
        plans, rule, {[this](const Plan& plan) { return try_seconds(plan); }});
    if (ranked.empty()) ranked.push_back(trial_.candidates.front());
    return ranked;
  }

 private:
  bool attempt(const Plan& plan, const std::function<void()>& step) {
    try {
      step();
      return true;
    } catch (const std::runtime_error& failure) {
      if (plan == trial_.candidates.front()) {
        throw Error("the heuristic plan '{}' failed: {}", describe(plan), failure.what());
      }
      warnings_.push_back(
          fmt::format("the plan '{}' was left out: {}", describe(plan), failure.what()));
      return false;
    }
  }

  const Trial& trial_;
  std::vector<std::string>& warnings_;
};

Plan find_leader(const std::vector<Plan>& plans, PlanTimer& timer, const RaceLimits& limits) {
  if (plans.size() == 1) return plans.front();
  const double start = limits.elapsed_seconds();
  const double last_start = kHalvingShare * std::min(limits.wanted_seconds, limits.max_seconds);
  int rounds_per_stage = 1;
  const auto allows_round = [&](int rounds_done, size_t /*candidates*/) {
    const double now = limits.elapsed_seconds();
    if (rounds_done == 1) {
      // All the stages together cost about twice as much as the first.
      const double affordable = (last_start - start) / (2 * (now - start) + 1e-9);
      rounds_per_stage =
          static_cast<int>(std::clamp(affordable, kMinRoundsPerStage, kMaxRoundsPerStage));
    }
    return rounds_done < kMinRounds || now < last_start;
  };
  const HalvingRule rule{.rounds_in_stage = [&](int /*stage*/) { return rounds_per_stage; },
                         .allows_round = allows_round,
                         .must_stop = [&] { return limits.is_over(); },
                         .min_rounds = kMinRounds,
                         .max_rounds = kMaxRounds,
                         .finalists = kFinalists,
                         .hopeless_ratio = kHopelessRatio};
  return timer.rank(plans, rule).front();
}

}  // namespace

std::optional<Finding> race(const Trial& trial, const RaceLimits& limits,
                            std::vector<std::string>& warnings) {
  if (trial.candidates.empty() || !trial.sample_seconds) {
    throw Error("a trial needs a candidate, and a way to time it");
  }
  PlanTimer timer(trial, warnings);
  std::vector<Plan> correct;
  for (const Plan& plan : trial.candidates) {
    if (limits.is_over()) return std::nullopt;
    if (timer.is_correct(plan)) correct.push_back(plan);
  }
  const Plan& heuristic = trial.candidates.front();
  const Plan leader = find_leader(correct, timer, limits);

  // Without a challenger the duel still runs its minimum of pairs, to time the heuristic.
  bool has_challenger = leader != heuristic;
  const auto time_challenger = [&](int /*pair*/) {
    const std::optional<double> time = has_challenger ? timer.try_seconds(leader) : std::nullopt;
    has_challenger = time.has_value();
    return time.value_or(HUGE_VAL);
  };
  const auto wants_pair = [&](int pairs) {
    const bool wants_extra =
        has_challenger && pairs < kMaxPairs && limits.elapsed_seconds() < limits.wanted_seconds;
    return (pairs < kMinPairs || wants_extra) && !limits.is_over();
  };
  Duel duel;
  duel.run([&](int /*pair*/) { return timer.seconds(heuristic); }, time_challenger, wants_pair);
  if (duel.pairs() < kMinPairs) return std::nullopt;

  const bool leader_wins = has_challenger && median(duel.ratios()) < kWinningShare;
  const std::vector<double>& samples = leader_wins ? duel.candidate() : duel.baseline();
  return Finding{.winner = leader_wins ? leader : heuristic,
                 .heuristic = heuristic,
                 .seconds = median(samples),
                 .heuristic_seconds = median(duel.baseline()),
                 .gain = leader_wins ? 1 / median(duel.ratios()) : 1,
                 .tuning_seconds = limits.elapsed_seconds(),
                 .candidates = static_cast<int>(trial.candidates.size()),
                 .trial = trial.description,
                 .samples_seconds = samples};
}

Audit audit(const Trial& trial, const Plan& chosen) {
  std::vector<std::string> failures;
  PlanTimer timer(trial, failures);
  std::vector<Plan> plans = trial.candidates;
  std::erase_if(plans, [&](const Plan& plan) { return !timer.is_correct(plan); });
  plans = timer.rank(plans, {.max_rounds = kAuditRounds});
  plans.resize(std::min(plans.size(), kAuditFinalists));
  const Plan best = timer.rank(plans, {.max_rounds = kAuditFinalRounds}).front();
  if (!failures.empty()) throw Error("{}", failures.front());
  Duel duel;
  duel.run([&](int /*pair*/) { return timer.seconds(chosen); },
           [&](int /*pair*/) { return timer.seconds(best); },
           [](int pairs) { return pairs < kAuditPairs; });
  return {best, median(duel.ratios())};
}

}  // namespace dyno
