// Tests the CPU device's tuning plans, and the paged KV cache.
#include <set>

#include "compute/engine/cpu/candidates.h"
#include "compute/engine/cpu/cpu_device.h"
#include "support/support.h"

namespace dyno::test {
namespace {

constexpr cpu::CoreCaches kSmallCaches{8 * 1024, 32 * 1024};

class PlanTest : public KernelTest {
 protected:
  // Each request uses its candidate number `turn`, wrapping around. This also records the largest
  // number of candidates that any request has.
  std::vector<float> logits_with(const GgufModel& model, size_t turn) {
    const auto device = make_cpu_device(kernels(), 3, {});
    const auto choose = [&](const Request& request) {
      const std::vector<Plan> plans =
          cpu::candidate_plans(request, kernels(), kSmallCaches, Breadth::kLikely);
      max_candidates = std::max(max_candidates, plans.size());
      const Plan& plan = plans[turn % plans.size()];
      names.insert(plan.name);
      const DevicePlan* compiled = device->compile(request, plan);
      EXPECT_NE(compiled, nullptr) << describe(plan);
      return compiled;
    };
    Transformer transformer(
        model, *device,
        {.cache = {160, TensorType::kF16, 2}, .batch_tokens = 125, .choose_plan = choose});
    transformer.forward(random_tokens(131, 301), 0);
    const std::span<const float> logits = transformer.step(std::vector{5, 6}, std::vector{0, 1});
    return {logits.begin(), logits.end()};
  }

  size_t max_candidates = 1;
  std::set<std::string> names;
  TemporaryFolder folder;
};

TEST_P(PlanTest, EveryCandidateGivesTheSameLogits) {
  for (const char* architecture : {"llama", "qwen3moe"}) {
    SyntheticModel tiny = tiny_model(architecture);
    tiny.shape.layers = 1;
    tiny.shape.hidden = 32;
    tiny.shape.head_size = 16;
    describe_synthetic(tiny).write(folder / "model.gguf");
    const GgufModel model(folder / "model.gguf");
    const std::vector<float> expected = logits_with(model, 0);
    for (size_t turn = 1; turn < max_candidates; ++turn) {
      EXPECT_LT(relative_error(logits_with(model, turn), expected), 1e-3) << turn;
    }
  }
  EXPECT_THAT(names,
              ElementsAre("direct", "grouped", "per-token", "split-kv", "streamed", "tiled"));
}

DYNO_ON_EVERY_SET(PlanTest);

TEST(CandidateTest, FollowTheCachesAndLieWithinTheExhaustiveSearch) {
  const KernelSet& kernels = selected_kernel_set();
  const auto plans = [&](const Request& request, cpu::CoreCaches caches, Breadth breadth) {
    const std::vector<Plan> all = cpu::candidate_plans(request, kernels, caches, breadth);
    EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
    return std::set(all.begin(), all.end());
  };
  constexpr cpu::CoreCaches kUsual{32 * 1024, 512 * 1024};
  for (const Request& request : std::initializer_list<Request>{
           DenseRequest{Phase::kDecode, DenseRole::kDown, 1, 8192, 2048, "q4_k"},
           DenseRequest{Phase::kPrefill, DenseRole::kDown, 512, 2048, 2048, "q8_0"},
           ExpertsRequest{Phase::kDecode, 4, 128, 8, 2048, 768, ExpertActivation::kSilu, "nvfp4"},
           AttentionRequest{AttentionFamily::kPaged, 8192, 32, 8, 64, 64, 64, "f16", 0}}) {
    const std::set<Plan> likely = plans(request, kUsual, Breadth::kLikely);
    const std::set<Plan> every = plans(request, kUsual, Breadth::kExhaustive);
    EXPECT_GT(likely.size(), 2) << describe(request);
    EXPECT_NE(likely, plans(request, {128 * 1024, 4096 * 1024}, Breadth::kLikely))
        << describe(request);
    EXPECT_TRUE(std::includes(every.begin(), every.end(), likely.begin(), likely.end()))
        << describe(request);
    for (const Plan& plan : every) EXPECT_TRUE(cpu::read_plan(request, plan)) << describe(plan);
  }
}

TEST(CandidateTest, APlanMustBeWholeAndInRange) {
  const Request dense = DenseRequest{Phase::kDecode, DenseRole::kDown, 1, 256, 256, "q4_k"};
  EXPECT_TRUE(cpu::read_plan(dense, {"streamed", {{"prefetch", 0}, {"tasks", 1}}}));
  for (const Plan& plan : std::initializer_list<Plan>{
           {"warp", {}},
           {"direct", {}},
           {"streamed", {{"prefetch", 0}}},
           {"streamed", {{"prefetch", 0}, {"tasks", 0}}},
           {"streamed", {{"prefetch", 0}, {"tasks", 1}, {"warps", 2}}},
           {"tiled", {{"slab", 300}, {"tile", 1}, {"block", 1}, {"tasks", 1}}},
           {"tiled", {{"slab", 256}, {"tile", 1}, {"block", 513}, {"tasks", 1}}}}) {
    EXPECT_FALSE(cpu::read_plan(dense, plan)) << describe(plan);
  }
}

TEST(PageTableTest, AWindowReusesPagesAndNeverOneThatIsInSight) {
  constexpr int kWindow = 100;
  constexpr int kBatch = 70;
  PageTable table(3, 100'000, kWindow, kBatch);
  EXPECT_EQ(table.cache_positions(), 3 * 4 * 64);
  Random random(1);
  std::vector<int> ends(3);
  std::map<int, std::pair<int, int>> written;  // This maps a slot to its sequence and position.
  for (int turn = 0; turn < 600; ++turn) {
    const auto sequence = static_cast<int>(random.below(3));
    int& end = ends[sequence];
    if (turn % 9 == 0) {
      end = std::max(0, end - static_cast<int>(random.below(130)));
      if (!table.can_rewind(sequence, end)) end = 0;
      table.truncate(sequence, end);
    }
    const int first = std::exchange(end, end + 1 + static_cast<int>(random.below(kBatch)));
    table.extend(sequence, end);
    const auto slot = [&](int position) {
      return table.pages(sequence)[position / 64] * 64 + position % 64;
    };
    for (int position = first; position < end; ++position) {
      written[slot(position)] = {sequence, position};
    }
    for (int position = std::max(0, first + 1 - kWindow); position < end; ++position) {
      ASSERT_EQ(written[slot(position)], std::pair(sequence, position));
    }
  }
  EXPECT_LT(written.rbegin()->first, table.cache_positions());
  EXPECT_GT(*std::max_element(ends.begin(), ends.end()), 256);
}

TEST(CarryOverTest, AnUntunedShapeFollowsMostOfTheTunedOnes) {
  const auto streamed = [](int64_t striped, int64_t prefetch) {
    return Plan{"streamed", {{"striped", striped}, {"prefetch", prefetch}}};
  };
  const Plan tiled{"tiled", {{"slab", 1024}}};
  const std::vector winners{streamed(0, 4096), streamed(1, 512), streamed(0, 768), tiled,
                            streamed(0, 3072)};
  EXPECT_EQ(cpu::carry_over(streamed(1, 2048), winners), streamed(0, 3072));
  EXPECT_EQ(cpu::carry_over(streamed(1, 2048), {tiled}), streamed(1, 2048));
  EXPECT_EQ(cpu::carry_over(tiled, winners), tiled);
}

}  // namespace
}  // namespace dyno::test
