#include "commands/bench/sizing.h"

#include <algorithm>
#include <cmath>

namespace dyno {
namespace {

constexpr int kPilotPromptTokens = 32;
constexpr int kPilotGeneratedTokens = 4;
constexpr int kMinGeneratedTokens = 2;
// Tests are sized to use this share of the budget. The rest allows for noise.
constexpr double kPlannedShare = 0.9;
// A backend's cost is the time that the full tests would take, over the time that it has for them.
// Costs within one tier differ by at most this factor.
constexpr double kTierSpan = 4;

struct TestSeconds {
  double prefill = 0;
  double decode = 0;
  double filling = 0;

  double total() const { return prefill + decode + filling; }
};

// A prompt runs twice, once as a warm-up; generation warms up with one token.
TestSeconds test_seconds(const Workload& workload, const Pace& pace) {
  TestSeconds seconds;
  for (const SpeedTest& test : workload.tests()) {
    const double sequences = test.parallel;
    if (test.is_prefill()) {
      seconds.prefill += sequences * 2 * test.tokens * pace.seconds_per_prompt_token;
    }
    if (!test.is_prefill()) {
      seconds.decode += sequences * (test.tokens + 1) * pace.seconds_per_generated_token;
    }
  }
  if (workload.profile && pace.runs_profiles) seconds = {2 * seconds.prefill, 2 * seconds.decode};
  for (const int depth : workload.depths) {
    seconds.filling += 1.0 * depth * workload.sequences() * pace.seconds_per_prompt_token;
  }
  return seconds;
}

double seconds_for_tests(const Pace& pace) {
  // When starting takes nearly all of a round, tiny tests would save little and show nothing.
  return std::max(kPlannedShare * pace.round_budget_seconds - pace.startup_seconds,
                  pace.round_budget_seconds / 4);
}

}  // namespace

void Pace::add_pilot(const Workload& pilot, const Round& round, double elapsed_seconds) {
  Pace own;
  const std::vector<SpeedTest> tests = pilot.tests();
  for (size_t index = 0; index < tests.size(); ++index) {
    (tests[index].is_prefill() ? own.seconds_per_prompt_token : own.seconds_per_generated_token) =
        1 / round.tokens_per_second.at(index).value_or(HUGE_VAL);
  }
  startup_seconds += std::max(0.0, elapsed_seconds - test_seconds(pilot, own).total());
  seconds_per_prompt_token += own.seconds_per_prompt_token;
  seconds_per_generated_token += own.seconds_per_generated_token;
}

Workload pilot_of(Workload workload) {
  workload.prompt_sizes = {kPilotPromptTokens};
  workload.generation_sizes = {kPilotGeneratedTokens};
  workload.depths = {0};
  workload.parallels = {1};
  workload.profile = false;
  return workload;
}

Workload fit_to_budget(Workload workload, bool prompt_may_shrink, bool generation_may_shrink,
                       const std::vector<Pace>& paces) {
  int min_prompt_tokens = 0;
  for (const Pace& pace : paces) {
    min_prompt_tokens = std::max(min_prompt_tokens, pace.min_prompt_tokens);
  }
  for (const Pace& pace : paces) {
    for (TestSeconds seconds = test_seconds(workload, pace);
         seconds.total() > seconds_for_tests(pace); seconds = test_seconds(workload, pace)) {
      const bool prompt = prompt_may_shrink && workload.prompt_sizes.at(0) > min_prompt_tokens;
      const bool generation =
          generation_may_shrink && workload.generation_sizes.at(0) > kMinGeneratedTokens;
      if (!prompt && !generation) return workload;
      const bool halve_prompt = prompt && (!generation || seconds.prefill > seconds.decode);
      (halve_prompt ? workload.prompt_sizes : workload.generation_sizes)[0] /= 2;
    }
  }
  return workload;
}

std::vector<std::vector<size_t>> speed_tiers(const Workload& workload,
                                             const std::vector<Pace>& paces) {
  // Backends that finish well within their budget are all fast enough, however they differ.
  std::vector<std::pair<double, size_t>> costs;
  for (size_t index = 0; index < paces.size(); ++index) {
    const Pace& pace = paces[index];
    costs.emplace_back(
        std::max(test_seconds(workload, pace).total() / seconds_for_tests(pace), 0.5), index);
  }
  std::sort(costs.begin(), costs.end());
  std::vector<std::vector<size_t>> tiers;
  double fastest = 0;
  for (const auto& [cost, index] : costs) {
    if (tiers.empty() || cost > kTierSpan * fastest) {
      tiers.emplace_back();
      fastest = cost;
    }
    tiers.back().push_back(index);
  }
  return tiers;
}

}  // namespace dyno
