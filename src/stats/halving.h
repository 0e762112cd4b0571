#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

// Successive halving finds the fastest of many candidates in few samples. All candidates are timed
// in interleaved rounds, and at the end of each stage the slower half is dropped.
//
// Each time is divided by its round's median, so a change in the machine's speed between rounds
// affects no ranking. The race has no clock: the caller supplies the times and the budget.
namespace dyno {

enum class HalvingScore {
  // A candidate's score is the median of all its samples so far. While it has only two, the faster
  // one counts, because a single sample of a few microseconds may have been interrupted.
  kAllStages,
  // A candidate's score is the median of its samples in the current stage.
  kCurrentStage
};

struct HalvingRule {
  // How many rounds a stage has; stages count from 1. It is asked after each round. Without it,
  // the candidates are only ranked.
  std::function<int(int stage)> rounds_in_stage{};
  // Whether the budget has room for another round of this many candidates. If it has not, the
  // stage ends early, and the race ends unless there is room for the smaller field.
  std::function<bool(int rounds_done, size_t candidates)> allows_round{};
  // Asked before each sample. If it is true the race ends at once, with the last round's ranking.
  std::function<bool()> must_stop{};
  // No candidate is dropped for being slow before it has this many samples.
  int min_rounds = 1;
  int max_rounds = std::numeric_limits<int>::max();
  // Halving leaves at least this many, which then race on until the rounds or the budget end.
  size_t finalists = 1;
  // A candidate that takes more than this multiple of the leader's time is dropped at once.
  double hopeless_ratio = HUGE_VAL;
  HalvingScore score = HalvingScore::kAllStages;
};

template <class Candidate>
struct HalvingCalls {
  // Times a candidate once, in any unit. It returns nothing on failure, which drops the candidate.
  std::function<std::optional<double>(const Candidate&)> time;
  // If set, it is told of each stage that a candidate has run in or has qualified for.
  std::function<void(const Candidate&, int stage)> on_stage{};
};

// The race itself, over the indices from 0 to `count`.
std::vector<size_t> halve_indices(size_t count, const HalvingRule& rule,
                                  const HalvingCalls<size_t>& calls);

// Returns the candidates that are left, the fastest first. A lone candidate is timed once.
template <class Candidate>
std::vector<Candidate> successive_halving(const std::vector<Candidate>& candidates,
                                          const HalvingRule& rule,
                                          const HalvingCalls<Candidate>& calls) {
  const HalvingCalls<size_t> by_index{[&](size_t index) { return calls.time(candidates[index]); },
                                      [&](size_t index, int stage) {
                                        if (calls.on_stage) {
                                          calls.on_stage(candidates[index], stage);
                                        }
                                      }};
  std::vector<Candidate> survivors;
  for (const size_t index : halve_indices(candidates.size(), rule, by_index)) {
    survivors.push_back(candidates[index]);
  }
  return survivors;
}

}  // namespace dyno
