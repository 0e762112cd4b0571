#include "base/text.h"
#include "commands/kernels/kernel_catalog.h"
#include "commands/kernels/kernel_plan.h"
#include "results/target_outcome.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using testing::Contains;
using testing::Not;

std::vector<std::string> names_in(const KernelSelection& selection) {
  RecordingReporter reporter;
  std::vector<std::string> names;
  for (const PlannedCase& planned : plan_kernels(selection, reporter).cases) {
    names.push_back(planned.shape.name());
  }
  return names;
}

TEST(KernelCaseTest, ANameHoldsItsWholeShape) {
  for (const KernelCase& shape : standard_cases(false, all_weight_types())) {
    EXPECT_EQ(parse_kernel_case(shape.name()).description(), shape.description());
  }
  const KernelCase lora = parse_kernel_case(" LoRA/R16-IQ4_XS-768X4096-T32 ");
  EXPECT_EQ(lora.name(), "lora/r16-iq4_xs-768x4096-t32");
  EXPECT_EQ(std::tuple(lora.rank, lora.rows, lora.columns, lora.tokens),
            std::tuple(16, 768, 4096, 32));
}

TEST(KernelCaseTest, ANameLeavesOutOnlyWhatIsUsual) {
  for (const char* name :
       {"matmul/experts-q4_k-256x512-2of8-t3-gelu-shared512-sigmoid-inplace",
        "matmul/experts-q4_k-256x512-2of8-t3-sigmoid", "recurrent/delta-h4-k2-d32-v16-c2-t5-s3-kda",
        "attention/paged-f16-h4-kv1-d128-latent64-n9-s2-w4", "e2e/inplace-tg2-m"}) {
    EXPECT_EQ(parse_kernel_case(name).name(), name);
  }
  EXPECT_EQ(parse_kernel_case("matmul/experts-f32-8x8-1of2-t1-silu-softmax-repacked").name(),
            "matmul/experts-f32-8x8-1of2-t1");
  EXPECT_EQ(parse_kernel_case("matmul/experts-f32-8x16-1of2-t3").description(),
            "1 of 2 gated f32 experts, 8 wide, on 3 x 16 inputs");
}

TEST(KernelCaseTest, SaysWhatIsWrongWithAName) {
  for (const auto& [name, fault] :
       {std::pair{"matmul/q4_k-32x100-t1", "multiple of 256"},
        {"matmul/q9-32x32-t1", "matmul/{type}-{rows}x{columns}"},
        {"norm/rms-0-t1", "not the name"},
        {"norm/rms-99999999999999999999-t1", "not the name"},
        {"norm/rms-8-t1x", "not the name"},
        {"attention/decode-f16-h6-kv4-d64-n8", "multiple of its KV heads"},
        {"attention/decode-q4_1-h4-kv4-d64-n8", "f16, bf16, q8_0 or q4_0"},
        {"attention/decode-f16-h4-kv1-d64-latent128-n8", "a latent no larger"},
        {"recurrent/delta-h4-k2-d24-t1", "multiple of 16"},
        {"recurrent/delta-h3-k2-d16-t1", "multiple of its key heads"},
        {"recurrent/delta-h1-k1-d16-t9999-s9999", "tokens in all"},
        {"recurrent/conv-64-c9-t1", "at most 8 taps"},
        {"matmul/experts-q4_0-32x32-1of8-t1-shared40", "multiple of 32"},
        {"matmul/f32-8x8-t1-sideways", "not the name"},
        {"norm/rms-8-t1-inplace", "not the name"},
        {"matmul/experts-f32-32x32-9of8-t1", "no more active"}}) {
    const char* text = name;
    EXPECT_THAT(failure_of<UsageError>([&] { parse_kernel_case(text); }), HasSubstr(fault)) << name;
  }
}

TEST(KernelCaseTest, ChecksACaseThatWasNotParsed) {
  const auto fault_of = [](const KernelCase& shape) {
    return failure_of<UsageError>([&] { checked_kernel_case(shape); });
  };
  EXPECT_EQ(checked_kernel_case({.type = TensorType::kQ4_0, .rows = 7, .columns = 32}).name(),
            "matmul/q4_0-7x32-t1");
  EXPECT_THAT(fault_of({.type = TensorType::kQ4_K, .columns = 100}), HasSubstr("multiple of 256"));
  EXPECT_THAT(fault_of({.rows = 1 << 21}), HasSubstr("sizes from 1 to"));
  EXPECT_THAT(
      fault_of(
          {.kind = KernelCase::Kind::kAttentionDecode, .type = TensorType::kF16, .kv_heads = 0}),
      HasSubstr("sizes from 1 to"));
}

TEST(KernelCaseTest, CountsItsWork) {
  const auto work = [](const char* name) { return parse_kernel_case(name).work(); };
  EXPECT_EQ(work("matmul/q4_0-64x32-t2").bytes, 64 * 18);  // Decode counts only weights.
  EXPECT_EQ(work("matmul/q4_0-64x32-t2").integer_operations, 2 * 64 * 32 * 2);
  EXPECT_EQ(work("matmul/f32-10x20-t30").bytes, 4 * (200 + 300 + 600));
  EXPECT_EQ(work("lora/r2-q4_0-64x32-t1").float_operations, 2 * 2 * (64 + 32));
  EXPECT_EQ(work("attention/prefill-f16-h4-kv2-d8-n3").float_operations, 4 * 4 * 8 * (1 + 2 + 3));
  EXPECT_EQ(work("attention/decode-f16-h4-kv2-d8-n100").bytes, 2 * 2 * 8 * 100 * 2);
  EXPECT_EQ(work("attention/prefill-f16-h4-kv2-d8-n3-w2").float_operations,
            4 * 4 * 8 * (1 + 2 + 2));
  EXPECT_EQ(work("attention/paged-f16-h4-kv2-d8-n100-s3-w10").bytes, 3 * 2 * 2 * 8 * 10 * 2);
  EXPECT_EQ(work("matmul/experts-f16-8x16-2of8-t3").bytes, 6 * 3 * 8 * 16 * 2);
  EXPECT_EQ(work("matmul/experts-f16-8x16-2of8-t99").bytes, 8 * 3 * 8 * 16 * 2);
  EXPECT_EQ(work("matmul/experts-f16-8x16-2of8-t3-shared32").bytes, (6 * 8 + 32) * 3 * 16 * 2);
  EXPECT_EQ(work("matmul/experts-f16-8x16-2of8-t3-shared32").float_operations,
            2 * 3 * (2 * 8 + 32) * 3 * 16);
  const Work latent = work("attention/decode-f16-h4-kv1-d128-latent64-n100");
  EXPECT_EQ(latent.bytes, 128 * 100 * 2);
  EXPECT_EQ(latent.float_operations, 2 * 4 * (128 + 64) * 100);
  const Work delta = work("recurrent/delta-h4-k2-d16-t1-s2");
  EXPECT_EQ(delta.bytes, 2 * 4 * (4 * 16 * 16 + 3 * 128));
  EXPECT_EQ(delta.float_operations, 2 * 2 * (3 * 4 * 16 * 16 + 4 * 128));
}

TEST(KernelCaseTest, CountsTheBytesOfItsLayout) {
  const auto bytes = [](const char* name) { return parse_kernel_case(name).work().bytes; };
  EXPECT_EQ(bytes("matmul/iq3_s-64x256-t1-inplace"), 64 * 110);
  EXPECT_EQ(bytes("matmul/iq3_s-64x256-t1"), 64 * repacked_bytes(TensorType::kIQ3_S, 256));
  EXPECT_GT(bytes("matmul/iq3_s-64x256-t1"), 64 * 128);
  RecordingReporter reporter;
  const PlannedCase model =
      plan_kernels({.cases = {"e2e/tg1-Llama-3.2-1B:IQ3_S"}}, reporter).cases.at(0);
  EXPECT_GT(model.work().bytes, 1.1 * model.as_stored().work().bytes);
}

TEST(KernelPlanTest, HasEveryWeightTypeAtEveryBatch) {
  const std::vector<std::string> names = names_in({});
  for (const TensorType type : kWeightTypes) {
    for (const int tokens : {1, 4, 32, 512}) {
      EXPECT_THAT(names, Contains(fmt::format("matmul/{}-4096x4096-t{}", to_lower(type_name(type)),
                                              tokens)));
    }
  }
}

TEST(KernelPlanTest, SelectsByGroupNameAndModel) {
  EXPECT_THAT(names_in({.groups = {"NORM, rope"}, .quick = true}), testing::SizeIs(4));
  EXPECT_THAT(names_in({.cases = {"norm/rms-7-t3", "layer-768"}}),
              ElementsAre("norm/rms-7-t3", "norm/layer-768-t1", "norm/layer-768-t128"));
  EXPECT_THAT(names_in({.cases = {"e2e/tg2-smollm2-135m"}}),
              ElementsAre("e2e/tg2-SmolLM2-135M:Q4_K_M"));
  EXPECT_THAT(names_in({.model = "synthetic:Qwen3-30B-A3B:Q4_0"}),
              testing::IsSupersetOf({"attention/decode-f16-h32-kv4-d128-n4096", "norm/rms-2048-t1",
                                     "matmul/q4_0-4096x2048-t512", "matmul/q6_k-151936x2048-t1",
                                     "matmul/experts-q4_0-768x2048-8of128-t32",
                                     "lora/r8-q4_0-4096x2048-t1", "e2e/tg8-Qwen3-30B-A3B:Q4_0"}));
  EXPECT_THAT(failure_of<UsageError>([] { names_in({.groups = {"gemm"}}); }), HasSubstr("matmul"));
}

TEST(KernelPlanTest, TakesEachKindOfLayerFromAModel) {
  EXPECT_THAT(names_in({.model = "synthetic:Qwen3.6-35B-A3B:Q4_0"}),
              testing::IsSupersetOf({"recurrent/delta-h32-k16-d128-t512", "recurrent/conv-8192-t1",
                                     "recurrent/norm-h32-d128-t1",
                                     "attention/decode-f16-h16-kv2-d256-n4096",
                                     "matmul/experts-q4_0-512x2048-8of256-t1-shared512"}));
  EXPECT_THAT(names_in({.model = "synthetic:Gemma-4-26B-A4B:Q4_0"}),
              testing::IsSupersetOf({"attention/decode-f16-h16-kv2-d512-n4096",
                                     "attention/paged-f16-h16-kv8-d256-n4096-s1-w1024",
                                     "matmul/experts-q4_0-704x2816-8of128-t1-gelu"}));
  EXPECT_THAT(names_in({.model = "synthetic:GLM-4.7-Flash:Q4_0"}),
              testing::IsSupersetOf({"attention/decode-f16-h20-kv1-d576-latent512-n4096",
                                     "matmul/experts-q4_0-1536x2048-4of64-t1-shared1536-sigmoid"}));
}

TEST(KernelPlanTest, ALayoutAppliesToEveryCaseWithWeights) {
  KernelSelection selection{.cases = {"norm/rms-8-t1", "matmul/q4_0-8x32-t1",
                                      "matmul/q4_0-8x32-t1-inplace", "e2e/tg2-SmolLM2-135M:Q4_0"}};
  EXPECT_THAT(names_in(selection), testing::SizeIs(4));
  selection.layout = WeightLayout::kInPlace;
  EXPECT_THAT(names_in(selection), ElementsAre("norm/rms-8-t1", "matmul/q4_0-8x32-t1-inplace",
                                               "e2e/inplace-tg2-SmolLM2-135M:Q4_0"));
}

TEST(KernelPlanTest, RunsATargetsCaseWithItsGroup) {
  RecordingReporter reporter;
  KernelSelection selection{.groups = {"matmul"}, .quick = true, .targets = default_targets()};
  EXPECT_THAT(names_in(selection), Contains("matmul/f32-4096x4096-t4096"));
  EXPECT_THAT(names_in(selection), Not(Contains("norm/rms-4096-t1")));
  EXPECT_EQ(plan_kernels(selection, reporter).targets.size(), 2U);
  selection.targets_are_users = true;
  EXPECT_EQ(plan_kernels(selection, reporter).targets.size(), 6U);
}

Target one_target(std::string_view text) {
  return parse_targets(text, "t.toml").at(0);
}

TEST(TargetsTest, ReadsAFileAsPeopleSaveIt) {
  std::string wide = "\xff\xfe";
  for (const char letter :
       std::string("[[target]]\r\ncase='norm/rms-8-t1'\r\nunder='1500 \xb5s'")) {
    wide += {letter, '\0'};
  }
  for (const std::string& text : std::vector<std::string>{
           "[[target]]\ncase = \"norm/rms-8-t1\"\nunder = \"1.5 ms\"\n",
           "\xef\xbb\xbf[[Targets]]\r\nCase = ' NORM/RMS-8-T1 '\r\nUNDER = '1.5MS'",
           "[target]\rcase = 'norm/rms-8-t1'\runder = '1500\u00a0\u00b5s'\r",
           "# caf\xe9\n[[target]]\ncase = 'norm/rms-8-t1'\nunder = '1500 \xb5s'", wide}) {
    const Target target = one_target(text);
    EXPECT_EQ(std::pair(target.name, target.limit),
              std::pair(std::string("norm/rms-8-t1"), 1500.0));
  }
}

TEST(TargetsTest, NamesTheLineAndTheFault) {
  for (const auto& [line, fault] : {std::pair{"under = 2", "line 3: this value must be text"},
                                    {"under = '2'", "line 3: '2' is not a time"},
                                    {"under = '1,5 ms'", "a point for decimals"},
                                    {"under = '-1 ms'", "is not a time"},
                                    {"over = '2 ms'", "is not a speed"},
                                    {"undre = '2 ms'", "line 3: 'undre' is not a key"},
                                    {"", "line 1: a target needs"},
                                    {"under = 2 ms", "line 3: this is not valid TOML"}}) {
    const std::string text = std::string("[[target]]\ncase = 'norm/rms-8-t1'\n") + line;
    EXPECT_THAT(failure_of<UsageError>([&] { one_target(text); }), HasSubstr(fault));
  }
  EXPECT_THAT(failure_of<UsageError>([] { one_target(""); }), HasSubstr("t.toml has no targets"));
}

TEST(TargetsTest, JudgesByTheMedianAndTheRoofline) {
  const Target time = one_target("[[target]]\ncase = 'norm/rms-8-t1'\nunder = '10 us'");
  const auto judge = [](const Target& target, double value, double ceiling) {
    const Result result{
        .value = value, .interval = Interval{value - 1, value + 1}, .ceiling = ceiling};
    const TargetOutcome outcome = judge_target(target, &result);
    return std::string(outcome.status.name()) + (outcome.ruled_out ? " ruled out" : "") +
           (outcome.marginal ? " marginal" : "");
  };
  EXPECT_EQ(judge(time, 5, 1), "met");
  EXPECT_EQ(judge(time, 9.5, 1), "met marginal");
  EXPECT_EQ(judge(time, 20, 9), "missed");
  EXPECT_EQ(judge(time, 20, 11), "missed ruled out");
  const Target speed = one_target("[[target]]\ncase = 'e2e/tg8-m'\nover = '100 tok/s'");
  EXPECT_EQ(judge(speed, 79'000, 1000), "met");
  EXPECT_EQ(judge(speed, 90'000, 81'000), "missed ruled out");
  EXPECT_EQ(judge_target(speed, nullptr).status, TargetStatus::kNotRun);
}

}  // namespace
}  // namespace dyno::test
