// Compares each kernel with the reference, at sizes that are not a multiple of any tile.
#include <cmath>

#include "base/text.h"
#include "compute/engine/cuda/plans.h"
#include "cuda/gpu_test.h"

namespace dyno::test {
namespace {

constexpr const char* kGpuWeightTypes[] = {"f32",   "f16",   "bf16",    "q8_0",   "q4_0", "q4_1",
                                           "q5_0",  "q5_1",  "q4_k",    "q5_k",   "q6_k", "mxfp4",
                                           "nvfp4", "mxfp8", "affine4", "affine8"};

// Rounds a number of weights up to whole blocks of this type.
int whole_blocks(const char* type, int weights) {
  const int block = static_cast<int>(find_traits(find_weight_type(type).value())->block_weights);
  return (weights + block - 1) / block * block;
}

TEST_F(GpuTest, MultipliesEveryWeightTypeByEveryKernel) {
  for (const char* type : kGpuWeightTypes) {
    // A row takes a warp more than one step. 1 and 11 tokens use the GEMV kernels, or else
    // cuBLASLt.
    const std::string name = fmt::format("matmul/{}-19x{}", type, whole_blocks(type, 1029));
    expect_right(name + "-t1");
    expect_right(name + "-t11", DenseRequest{}, {"vector", {{"split", 1}, {"prefetch", 25}}});
    expect_right(name + "-t11", DenseRequest{}, {"cublaslt", {{"algorithm", 0}}});
  }
}

TEST_F(GpuTest, MultipliesEveryNumberOfTokensAndUnderEveryPlan) {
  for (const int tokens : {2, 3, 4, 5, 6, 7, 8, 9, 16, 17}) {
    expect_right(fmt::format("matmul/q5_0-33x96-t{}", tokens));
  }
  for (const char* tiny : {"f16-1x1-t1", "f32-3x7-t2", "bf16-5x9-t9", "q8_0-301x64-t17"}) {
    expect_right(fmt::format("matmul/{}", tiny));
  }
  const DenseRequest request{.role = DenseRole::kDown, .weight_format = "q4_k"};
  for (const Plan& plan : cuda::candidate_plans(request, Breadth::kLikely)) {
    expect_right("matmul/q4_k-21x4352-t1", request, plan);
  }
}

TEST_F(GpuTest, AddsLowRankUpdates) {
  for (const char* shape : {"r2-q4_k-37x256-t1", "r9-f16-37x100-t3", "r16-q8_0-37x96-t20"}) {
    expect_right(fmt::format("lora/{}", shape));
  }
}

TEST_F(GpuTest, RoutesToExpertsOfEveryTypePerTokenAndGrouped) {
  constexpr const char* kActivations[] = {"silu", "gelu", "clamped"};
  int turn = 0;
  for (const char* type : kGpuWeightTypes) {
    const std::string name =
        fmt::format("matmul/experts-{0}-{1}x{1}-2of3", type, whole_blocks(type, 30));
    const char* activation = kActivations[turn++ % 3];
    expect_right(fmt::format("{}-t1-{}", name, activation));
    expect_right(fmt::format("{}-t2-{}", name, activation), ExpertsRequest{},
                 {"grouped", {{"split", 1}}});
  }
  // These cover experts with several groups, more experts than lanes, and experts with no token.
  expect_right("matmul/experts-q4_0-32x64-2of3-t14");
  expect_right("matmul/experts-q4_0-32x64-3of41-t5", ExpertsRequest{}, {"grouped", {{"split", 2}}});
  expect_right("matmul/experts-q4_0-32x64-3of41-t5", ExpertsRequest{},
               {"per-token", {{"split", 4}}});
}

TEST_F(GpuTest, AttendsWithEveryHeadSizeAndCacheType) {
  for (const char* type : {"f16", "bf16"}) {
    for (const int size : {37, 128, 256}) {
      expect_right(fmt::format("attention/decode-{}-h3-kv1-d{}-n70", type, size));
      expect_right(
          fmt::format("attention/prefill-{}-h1-kv1-d{}-n{}", type, size, size == 256 ? 35 : 67));
    }
  }
}

TEST_F(GpuTest, AttendsThroughPagesAndWindows) {
  for (const char* shape : {"decode-f16-h2-kv2-d64-n1", "decode-f16-h19-kv1-d64-n65",
                            "paged-f16-h4-kv2-d64-n130-s3", "paged-bf16-h4-kv1-d64-n333-s2-w70",
                            "prefill-f16-h6-kv2-d16-n23", "prefill-f16-h1-kv1-d16-n150-w9"}) {
    expect_right(fmt::format("attention/{}", shape));
  }
}

TEST_F(GpuTest, SplitsTheCacheAndMergesItsParts) {
  const AttentionRequest request{.max_context = 1024};
  expect_right("attention/decode-f16-h2-kv1-d40-n700", request, {"direct"});
  for (const int partition : {0, 64, 256}) {
    const Plan plan{"split-kv", {{"partition", partition}, {"threshold", 128}}};
    expect_right("attention/decode-f16-h2-kv1-d40-n700", request, plan);
    expect_right("attention/paged-bf16-h2-kv1-d64-n400-s2-w200", request, plan);
  }
}

TEST_F(GpuTest, NormalizesAndRotates) {
  for (const char* name :
       {"norm/rms-1-t1", "norm/rms-2051-t2", "norm/layer-1027-t1", "norm/layer-77-t5",
        "rope/adjacent-plain-h3-d6-t5", "rope/halves-ntk-h5-d130-t2"}) {
    expect_right(name);
  }
}

TEST_F(GpuTest, RoundsNeitherNanNorLargeInputsAway) {
  const auto device = cuda::make_cuda_device(gpu, 1);
  std::vector<uint8_t> block(34, 1);  // This is a Q8_0 block with a scale of 1.
  block[0] = 0;
  block[1] = 0x3c;
  const Projection projection[] = {{device->upload({.name = "ones",
                                                    .type = TensorType::kQ8_0,
                                                    .shape = {32, 1, 1, 1},
                                                    .memory = block.data()},
                                                   nullptr),
                                    nullptr, device->allocate(17)}};
  for (const int tokens : {1, 17}) {
    const auto matmul_with = [&](float value) {
      std::vector<float> inputs(32 * tokens);
      inputs[5] = value;
      device->project({copy_to(*device, inputs), tokens}, projection, nullptr);
      return copy_from(*device, projection[0].output, 1)[0];
    };
    EXPECT_TRUE(std::isnan(matmul_with(NAN)));
    EXPECT_NEAR(matmul_with(1e9F), 1e9, 1e7);
    EXPECT_EQ(matmul_with(0), 0);
  }
}

TEST_F(GpuTest, NamesWhatItCannotRun) {
  for (const auto& [name, cause] : {std::pair{"matmul/q2_k-4x256-t1", "Q2_K weights"},
                                    {"matmul/iq4_nl-4x256-t1", "IQ4_NL weights"},
                                    {"attention/decode-q8_0-h1-kv1-d64-n9", "--kv-type f16"},
                                    {"attention/decode-f16-h1-kv1-d512-n9", "up to 256"}}) {
    EXPECT_THAT(failure_of<Unavailable>([&, own = name] { expect_right(own); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace dyno::test
