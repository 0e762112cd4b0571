#include "compute/tuner/race.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

// One sample can be an interruption, so nothing is cut before it has had two.
constexpr int kFewestRounds = 2;
constexpr int kMostRounds = 60;
constexpr double kHopeless = 1.25;  // Times the leader's time.
// The slower half of the rest goes this often; the more seldom, the more time there is.
constexpr double kFewestRoundsPerHalving = 2;
constexpr double kMostRoundsPerHalving = 9;
constexpr size_t kFinalists = 2;
constexpr double kRoundsShare = 0.7;  // Of the time; the rest is for the fresh samples.
constexpr int kFewestPairs = 6;
constexpr int kMostPairs = 61;

constexpr int kAuditRounds = 9;
constexpr size_t kAuditFinalists = 8;
constexpr int kAuditFinalRounds = 30;
constexpr int kAuditPairs = 101;

class Field {
 public:
  Field(const Trial& trial, std::vector<std::string>& warnings)
      : trial_(trial), warnings_(warnings) {}

  size_t size() const { return runners_.size(); }
  const Plan& leader() const { return *runners_.front().plan; }

  void enter(const Plan& plan) {
    attempt(plan, [&] {
      if (trial_.is_correct && !trial_.is_correct(plan)) throw Error("its answer is wrong");
      runners_.push_back({&plan, {}, 0});
    });
  }

  // Times count as shares of their round's median, so that a change in the machine's pace falls on
  // all alike. Leaves the runners in order of speed. False if `is_over` came first.
  bool run_round(int round, const std::function<bool()>& is_over) {
    std::vector<double> seconds(size());
    for (size_t turn = 0; turn < size(); ++turn) {
      if (is_over()) return false;
      const size_t index = round % 2 == 0 ? turn : size() - 1 - turn;
      attempt(*runners_[index].plan, [&] { seconds[index] = sample(*runners_[index].plan); });
    }
    std::vector<double> finished = seconds;
    std::erase(finished, 0.0);
    const double pace = finished.empty() ? 1 : median(finished);
    for (size_t index = 0; index < size(); ++index) {
      Runner& runner = runners_[index];
      runner.shares.push_back(seconds[index] / pace);
      // Of two samples, the better: noise only ever adds time.
      runner.score =
          seconds[index] == 0 ? 0 : quantile(runner.shares, runner.shares.size() > 2 ? 0.5 : 0);
    }
    std::erase_if(runners_, [](const Runner& runner) { return runner.score == 0; });
    std::stable_sort(runners_.begin(), runners_.end(), [](const Runner& left, const Runner& right) {
      return left.score < right.score;
    });
    return true;
  }

  void cut_hopeless() {
    while (size() > 1 && runners_.back().score > kHopeless * runners_.front().score) {
      runners_.pop_back();
    }
  }

  // Earlier shares were of a slower field, and are brought to the scale of this one.
  void keep(size_t count) {
    runners_.resize(std::min(count, size()));
    if (runners_.empty()) return;
    const double middle = (runners_[(size() - 1) / 2].score + runners_[size() / 2].score) / 2;
    for (Runner& runner : runners_) {
      for (double& share : runner.shares) share /= middle;
    }
  }

  double sample(const Plan& plan) const {
    const double seconds = trial_.sample_seconds(plan);
    if (!(seconds > 0 && std::isfinite(seconds))) throw Error("it was timed at {} s", seconds);
    return seconds;
  }

  template <class Step>
  bool attempt(const Plan& plan, const Step& step) {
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

 private:
  struct Runner {
    const Plan* plan;
    std::vector<double> shares;
    double score;
  };

  const Trial& trial_;
  std::vector<std::string>& warnings_;
  std::vector<Runner> runners_;
};

struct Duel {
  std::vector<double> holder;
  std::vector<double> challenger;
  std::vector<double> ratios;  // The challenger's time over the holder's.

  int pairs() const { return static_cast<int>(ratios.size()); }

  // A B, B A, A B.
  void add_pair(const std::function<double()>& sample_holder,
                const std::function<double()>& sample_challenger) {
    if (pairs() % 2 == 0) holder.push_back(sample_holder());
    challenger.push_back(sample_challenger());
    if (pairs() % 2 == 1) holder.push_back(sample_holder());
    ratios.push_back(challenger.back() / holder.back());
  }
};

bool run_heats(Field& field, const RaceLimits& limits) {
  const auto is_over = [&] { return limits.elapsed_seconds() >= limits.most_seconds; };
  const double last_start = kRoundsShare * std::min(limits.wanted_seconds, limits.most_seconds);
  const double start = limits.elapsed_seconds();
  int rounds_per_halving = 1;
  for (int round = 1; round <= kMostRounds && field.size() > 1; ++round) {
    if (!field.run_round(round, is_over)) return false;
    if (round == 1) {
      // All the halvings together cost about twice what the first does.
      const double affordable =
          (last_start - start) / (2 * (limits.elapsed_seconds() - start) + 1e-9);
      rounds_per_halving =
          static_cast<int>(std::clamp(affordable, kFewestRoundsPerHalving, kMostRoundsPerHalving));
    }
    if (round < kFewestRounds) continue;
    if (limits.elapsed_seconds() >= last_start) break;
    field.cut_hopeless();
    field.keep(round % rounds_per_halving == 0 ? std::max(kFinalists, (field.size() + 1) / 2)
                                               : field.size());
  }
  return true;
}

}  // namespace

std::optional<Finding> race(const Trial& trial, const RaceLimits& limits,
                            std::vector<std::string>& warnings) {
  if (trial.candidates.empty() || !trial.sample_seconds) {
    throw Error("a trial needs a candidate, and a way to time it");
  }
  Field field(trial, warnings);
  for (const Plan& plan : trial.candidates) {
    if (limits.elapsed_seconds() >= limits.most_seconds) return std::nullopt;
    field.enter(plan);
  }
  if (!run_heats(field, limits)) return std::nullopt;

  // The leader's samples so far are those that made it the leader, and flatter it.
  const Plan& heuristic = trial.candidates.front();
  bool is_contested = field.leader() != heuristic;
  Duel duel;
  const auto sample_challenger = [&] {
    double seconds = 1;
    is_contested = is_contested &&
                   field.attempt(field.leader(), [&] { seconds = field.sample(field.leader()); });
    return seconds;
  };
  while (duel.pairs() < kFewestPairs || (is_contested && duel.pairs() < kMostPairs &&
                                         limits.elapsed_seconds() < limits.wanted_seconds)) {
    if (limits.elapsed_seconds() >= limits.most_seconds) break;
    duel.add_pair([&] { return field.sample(heuristic); }, sample_challenger);
  }
  if (duel.pairs() < kFewestPairs) return std::nullopt;
  const bool is_beaten = is_contested && median(duel.ratios) < kWinningShare;
  const std::vector<double>& samples = is_beaten ? duel.challenger : duel.holder;
  return Finding{.winner = is_beaten ? field.leader() : heuristic,
                 .heuristic = heuristic,
                 .seconds = median(samples),
                 .heuristic_seconds = median(duel.holder),
                 .gain = is_beaten ? 1 / median(duel.ratios) : 1,
                 .tuning_seconds = limits.elapsed_seconds(),
                 .candidates = static_cast<int>(trial.candidates.size()),
                 .trial = trial.description,
                 .samples_seconds = samples};
}

Audit audit(const Trial& trial, const Plan& chosen) {
  std::vector<std::string> failures;
  Field field(trial, failures);
  for (const Plan& plan : trial.candidates) field.enter(plan);
  for (int round = 0; round < kAuditRounds + kAuditFinalRounds; ++round) {
    if (round == kAuditRounds) field.keep(kAuditFinalists);
    field.run_round(round, [] { return false; });
  }
  if (!failures.empty()) throw Error("{}", failures.front());
  Duel duel;
  while (duel.pairs() < kAuditPairs) {
    duel.add_pair([&] { return field.sample(chosen); },
                  [&] { return field.sample(field.leader()); });
  }
  return {field.leader(), median(duel.ratios)};
}

}  // namespace dyno
