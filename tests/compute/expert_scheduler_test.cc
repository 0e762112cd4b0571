#include "compute/ops/expert_scheduler.h"

#include <array>
#include <numeric>

#include "compute/ops/matmul_batch.h"
#include "compute/ops/prepared_inputs.h"
#include "serial_team.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using GroupFields = std::array<int, 3>;

std::vector<GroupFields> groups_of(const cpu::ExpertScheduler& scheduler, bool grouped) {
  cpu::CpuPlan plan;
  plan.groups_by_expert = grouped;
  std::vector<GroupFields> groups;
  scheduler.for_each_group(plan, [&](const cpu::ExpertGroup& group) {
    groups.push_back({group.expert, group.first_slot, group.tokens});
  });
  return groups;
}

TEST(ExpertSchedulerTest, SortsStablyAndLeavesOutIdleExpertsAndSkippedRoutes) {
  cpu::ExpertScheduler scheduler;
  scheduler.assign(std::vector{3, 0, -1, 3, 0, 1}, 5);
  ASSERT_EQ(scheduler.slots(), 5);
  EXPECT_EQ(scheduler.slot_of(2), cpu::ExpertScheduler::kSkipped);
  EXPECT_EQ(scheduler.slot_of(3), 4);
  std::vector<int64_t> routes(5);
  scheduler.arrange(routes.data(), [](int64_t route) { return route; });
  EXPECT_THAT(routes, ElementsAre(1, 4, 5, 0, 3));
  EXPECT_EQ(groups_of(scheduler, true),
            (std::vector<GroupFields>{{0, 0, 2}, {1, 2, 1}, {3, 3, 2}}));
  EXPECT_EQ(groups_of(scheduler, false),
            (std::vector<GroupFields>{{0, 0, 1}, {0, 1, 1}, {1, 2, 1}, {3, 3, 1}, {3, 4, 1}}));
}

TEST(ExpertSchedulerTest, ForgetsTheStepBefore) {
  cpu::ExpertScheduler scheduler;
  scheduler.assign(std::vector{2, 2, 1}, 3);
  scheduler.assign(std::vector{-1}, 2);
  EXPECT_EQ(scheduler.slots(), 0);
  EXPECT_THAT(groups_of(scheduler, true), testing::IsEmpty());
}

// Weights and activations have one column, and hold small distinct integers. Outputs accumulate
// from zero, so a row that is computed twice, never, or by another expert has a wrong value.
void expect_each_route_multiplied_once(int threads, int tokens, bool grouped) {
  constexpr int kExperts = 7;
  constexpr int kActive = 2;
  constexpr int kRows = 70;
  std::vector<float> weights(kExperts * kRows);
  std::iota(weights.begin(), weights.end(), 1.0F);
  std::vector<float> activations(tokens);
  std::iota(activations.begin(), activations.end(), 1.0F);
  std::vector<int> routes(tokens * kActive);
  // Expert 4 gets every token, and experts 3, 5 and 6 get none.
  for (int route = 0; route < tokens * kActive; ++route) {
    routes[route] = route % 2 == 0 ? 4 : route % 3;
  }

  cpu::Workers workers(kReferenceKernels, threads, {}, run_in_turn);
  const Tensor tensor{.name = "experts",
                      .shape = {1, kRows, kExperts, 1},
                      .memory = reinterpret_cast<const uint8_t*>(weights.data())};
  cpu::PackedMatrix matrix(tensor, kReferenceKernels);
  const Bytes memory(matrix.bytes());
  matrix.pack(tensor, std::array{memory.data()}, workers.pool());
  cpu::PreparedInputs inputs(workers);
  inputs.reset({activations.data(), tokens});
  const uint8_t* const* by_token = inputs.rows_for(matrix);

  cpu::ExpertScheduler scheduler;
  scheduler.assign(routes, kExperts);
  std::vector<const uint8_t*> by_slot(routes.size());
  scheduler.arrange(by_slot.data(), [&](int64_t route) { return by_token[route / kActive]; });
  cpu::CpuPlan plan;
  plan.groups_by_expert = grouped;
  std::vector<float> outputs(routes.size() * kRows);
  cpu::MatmulBatch batch(workers);
  scheduler.for_each_group(plan, [&](const cpu::ExpertGroup& group) {
    batch.add({.weights = {&matrix, &by_slot[group.first_slot]},
               .expert = group.expert,
               .tokens = group.tokens,
               .outputs = &outputs[group.first_slot * kRows],
               .accumulate = true});
  });
  batch.run(plan);

  std::vector<float> expected(outputs.size());
  for (int route = 0; route < tokens * kActive; ++route) {
    for (int row = 0; row < kRows; ++row) {
      expected[scheduler.slot_of(route) * kRows + row] +=
          weights[routes[route] * kRows + row] * activations[route / kActive];
    }
  }
  EXPECT_EQ(outputs, expected) << threads << " threads, " << tokens << " tokens";
}

TEST(ExpertSchedulerTest, MultipliesEveryRouteOnceAtAnyThreadCount) {
  for (int threads = 1; threads <= 64; ++threads) {
    for (const int tokens : {1, 5, 101}) {
      expect_each_route_multiplied_once(threads, tokens, true);
      expect_each_route_multiplied_once(threads, tokens, false);
    }
  }
}

}  // namespace
}  // namespace dyno::test
