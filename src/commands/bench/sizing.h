#pragma once

#include <vector>

#include "backends/backend.h"

// Fits the sizes of tests to a time budget. There is no clock in here.
namespace dyno {

inline constexpr int kFullPromptTokens = 512;
inline constexpr int kMinPromptTokens = 8;
inline constexpr int kFullGeneratedTokens = 128;
// On a server, the time of a shorter prompt would be lost in the overhead of its request.
inline constexpr int kMinServedPromptTokens = 32;

// The time that one backend's round takes, summed over all its thread counts.
struct Pace {
  double startup_seconds = 0;
  double seconds_per_prompt_token = 0;
  double seconds_per_generated_token = 0;
  double round_budget_seconds = 0;
  int min_prompt_tokens = kMinPromptTokens;
  bool runs_profiles = true;  // With --profile, it runs each test a second time.

  // Learns from one process that ran `pilot` and lasted `elapsed_seconds`.
  void add_pilot(const Workload& pilot, const Round& round, double elapsed_seconds);
};

// Gives the same workload with the shortest tests that still show a backend's speed.
Workload pilot_of(Workload workload);

// Halves the sizes that may change, the slower test's first, until every backend's round fits.
Workload fit_to_budget(Workload workload, bool prompt_may_shrink, bool generation_may_shrink,
                       const std::vector<Pace>& paces);

// Groups the indices of `paces` into tiers of similar speed, which then run the same tests. A
// backend that is much slower, to run or to start, thus does not shorten the tests of the others.
std::vector<std::vector<size_t>> speed_tiers(const Workload& workload,
                                             const std::vector<Pace>& paces);

}  // namespace dyno
