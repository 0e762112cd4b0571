#pragma once

#include <vector>

#include "backends/backend.h"

// Fitting tests to a time budget. There is no clock in here.
namespace dyno {

inline constexpr int kFullPromptTokens = 512;
inline constexpr int kFewestPromptTokens = 8;
inline constexpr int kFullGeneratedTokens = 128;
// A server's shorter prompt could not be told from the cost of the request that carries it.
inline constexpr int kFewestServedPromptTokens = 32;

// What one backend's round costs, over all its thread counts.
struct Pace {
  double startup_seconds = 0;
  double seconds_per_prompt_token = 0;
  double seconds_per_generated_token = 0;
  double round_budget_seconds = 0;
  int fewest_prompt_tokens = kFewestPromptTokens;
  bool runs_profiles = true;  // A profile runs each test a second time.

  // Learns from one process that ran `pilot` and lasted `elapsed_seconds`.
  void add_pilot(const Workload& pilot, const Round& round, double elapsed_seconds);
};

// The same workload with the shortest tests that still show a pace.
Workload pilot_of(Workload workload);

// Halves the sizes that may change, the costlier first, until every backend's round fits.
Workload fit_to_budget(Workload workload, bool prompt_may_shrink, bool generation_may_shrink,
                       const std::vector<Pace>& paces);

// Groups the indices of `paces` so that backends of similar speed run the same tests, and one that
// is much slower, to run or to start, does not shorten theirs.
std::vector<std::vector<size_t>> speed_tiers(const Workload& workload,
                                             const std::vector<Pace>& paces);

}  // namespace dyno
