#include "analysis/memory_check.h"
#include "analysis/roofline.h"
#include "commands/bench/sizing.h"
#include "commands/common/flag_values.h"
#include "measure/hang_limit.h"
#include "support/support.h"

namespace dyno::test {
namespace {

std::pair<int, int> sizes_for(const std::vector<Pace>& paces, bool prompt_may_shrink = true) {
  const Workload full{.prompt_sizes = {kFullPromptTokens},
                      .generation_sizes = {kFullGeneratedTokens}};
  const Workload fitted = fit_to_budget(full, prompt_may_shrink, true, paces);
  return {fitted.prompt_sizes.at(0), fitted.generation_sizes.at(0)};
}

TEST(SizingTest, TheSlowestBackendOfATierSetsItsSizes) {
  const Pace fast{0.1, 0.001, 0.005, 3};
  const Pace slow{0.5, 0.01, 0.05, 3};
  EXPECT_EQ(sizes_for({fast}), std::pair(512, 128));
  EXPECT_EQ(sizes_for({fast, slow}), std::pair(64, 16));
  EXPECT_EQ(sizes_for({slow}, /*prompt_may_shrink=*/false).first, 512);
  EXPECT_EQ(sizes_for({{60, 5, 5, 3}}), std::pair(8, 2));
}

TEST(SizingTest, ABackendThatIsSlowToRunOrToStartGetsTestsOfItsOwn) {
  const Workload workload{.prompt_sizes = {512}, .generation_sizes = {128}};
  const Pace fast{0.1, 0.001, 0.005, 3};
  const Pace similar{0.1, 0.002, 0.01, 3};
  for (const Pace& slow : {Pace{0.1, 0.01, 0.05, 3}, Pace{2.5, 0.002, 0.01, 3}}) {
    EXPECT_THAT(speed_tiers(workload, {slow, fast, similar}),
                ElementsAre(ElementsAre(1, 2), ElementsAre(0)));
  }
}

TEST(SizingTest, SeparatesStartingFromRunning) {
  Round round;
  round.tokens_per_second = {64, 5};  // 32 tokens twice, and 4 + 1 tokens: a second each.
  Pace pace;
  pace.add_pilot(pilot_of({}), round, 2.75);
  EXPECT_DOUBLE_EQ(pace.startup_seconds, 0.75);
  EXPECT_DOUBLE_EQ(pace.seconds_per_generated_token, 0.2);
}

TEST(HangLimitTest, FollowsTheBudgetOrElseTheBackendsOwnPace) {
  const GgufModel model(describe_synthetic(parse_synthetic("Llama-3.2-1B"), false), "");
  const Workload workload{.prompt_sizes = {512}, .generation_sizes = {128}};
  EXPECT_EQ(HangLimit(&model, TensorType::kF16, 10).seconds_for(workload), 5 + 20 + 16);
  const HangLimit limit(&model, TensorType::kF16, std::nullopt);
  const Precedent same{workload, 5};
  EXPECT_EQ(limit.seconds_for(workload, &same), 60 + 16 + 20 * 5);
  const Precedent pilot{pilot_of(workload), 1};
  EXPECT_NEAR(limit.seconds_for(workload, &pilot), 60 + 16 + 20 * 32, 5);
  EXPECT_GT(limit.seconds_for(workload), 3600);
}

TEST(RooflineTest, TakesTheSlowerOfMemoryAndArithmetic) {
  const Roofs roofs{10, 100, 400, 5};
  const auto bound = [&](const Work& work, double span_bytes) {
    const Bound found = roofline(work, span_bytes, roofs);
    return fmt::format("{:g} {}{}", found.min_seconds, name_of(found.roof),
                       found.fits_in_cache ? " cached" : "");
  };
  EXPECT_EQ(bound({100, 400, 100}, 100), "10 bandwidth");
  EXPECT_EQ(bound({100, 4000, 100}, 100), "11 int8");
  EXPECT_EQ(bound({5, 0, 1}, 5), "0.01 fp32 cached");
  EXPECT_EQ(bound({5, 0, 1}, 100), "0.5 bandwidth");
}

TEST(RooflineTest, BfloatsHaveTheirOwnRoofOnlyWhereOneWasProbed) {
  Work work = multiply_add(TensorType::kBF16, 1, 400);
  work += multiply_add(TensorType::kF16, 1, 50);
  EXPECT_EQ(roofline(work, 2, {10, 100, 400, 5}).min_seconds, 9);
  const Bound bound = roofline(work, 2, {10, 100, 400, 5, 200});
  EXPECT_EQ(bound.min_seconds, 5);
  EXPECT_EQ(bound.roof, FixedTest::kBf16);
}

TEST(RooflineTest, OnlyWideHeadsWithManyQueriesMayRunAtTheSixteenBitRate) {
  const auto seconds = [](int key_size, double query_rows, double int8_rate) {
    const Work work = attention_multiply_add(TensorType::kF16, 1, 600, key_size, query_rows);
    return roofline(work, 1, {10, 100, int8_rate, 5}).min_seconds;
  };
  EXPECT_EQ(seconds(128, 512, 400), 12);
  EXPECT_EQ(seconds(256, 16, 400), 12);
  EXPECT_EQ(seconds(256, 17, 400), 6);
  EXPECT_EQ(seconds(256, 17, 150), 8);
}

TEST(RooflineTest, UsesTheFastEndOfTheBestThreadCount) {
  std::vector<Result> probe{{.test = FixedTest::kBandwidth, .samples = {10, 20}},
                            {.test = FixedTest::kBandwidth, .samples = {15}},
                            {.test = FixedTest::kFp32, .samples = {1}}};
  EXPECT_FALSE(roofs_from_probe(probe, 0));
  probe.push_back({.test = FixedTest::kInt8, .samples = {4}});
  EXPECT_DOUBLE_EQ(roofs_from_probe(probe, 0).value().bytes, 19e9);
}

TEST(RooflineTest, SaysWhenASpeedPassesItsCeilingOrAModelItsMemory) {
  const GgufModel model(describe_synthetic(parse_synthetic("Llama-3.2-1B:F16"), false), "");
  Result result{.value = 11};
  add_ceiling({SpeedTest::Phase::kDecode, 1, 0}, CostModel(model, TensorType::kF16),
              {24.72e9, 1e12, 1e12, 0}, result);
  EXPECT_NEAR(result.ceiling.value(), 10, 0.01);
  EXPECT_EQ(result.warnings.at(0).code, WarningCode::kAboveCeiling);
  EXPECT_EQ(memory_shortfall(model, {TensorType::kF16, 512}, int64_t{3} << 30), "");
  EXPECT_THAT(memory_shortfall(model, {TensorType::kF16, 32768}, int64_t{3} << 30),
              testing::AllOf(HasSubstr("needs 3.30 GiB"), HasSubstr("3.00 GiB is free")));
}

TEST(FlagValuesTest, ReadsLlamaBenchsListsAndRanges) {
  EXPECT_THAT(parse_count_list("-p", {"1-3, 8", "16-40+12,64-300*2,8"}, 0, 1000),
              ElementsAre(1, 2, 3, 8, 16, 28, 40, 64, 128, 256));
  for (const char* text : {"", "x", "-1", "1.5", "4,", "8-4", "0-8*2", "1-8*1", "1-8+0", "4+2",
                           "1001", "0-1000", "99999999999999999999"}) {
    EXPECT_THAT(failure_of<UsageError>([&] { parse_count_list("-p", {text}, 0, 1000); }),
                HasSubstr("-p"))
        << text;
  }
  for (const char* text : {"3%", " 3 % ", "3"}) {
    EXPECT_DOUBLE_EQ(parse_percent("--threshold", text), 0.03);
  }
  for (const char* text : {"", "0.03", "-1%", "101%", "3,5%", "3%%"}) {
    EXPECT_THAT(failure_of<UsageError>([&] { parse_percent("--threshold", text); }),
                HasSubstr("--threshold"))
        << text;
  }
  EXPECT_EQ(parse_seconds("--max-secs", "0.5"), 0.5);
  for (const char* text : {"", "0", "nan", "5s", "0,5"}) {
    EXPECT_THAT(failure_of<UsageError>([&] { parse_seconds("--max-secs", text); }),
                HasSubstr("seconds"))
        << text;
  }
}

}  // namespace
}  // namespace dyno::test
