// Compares each kernel with the reference, at sizes that are not a multiple of any tile.
#include <cmath>

#include "base/arithmetic.h"
#include "base/text.h"
#include "compute/engine/cuda/plans.h"
#include "compute/engine/cuda/row_packer.h"
#include "compute/kernels/cuda/kernels.h"
#include "cuda/gpu_test.h"

namespace dyno::test {
namespace {

// Rounds a number of weights up to whole blocks of this type.
int whole_blocks(TensorType type, int weights) {
  return round_up(weights, static_cast<int>(find_traits(type)->block_weights));
}

Plan tiles(int tokens, int parts) {
  return {"tiles", {{"tokens", tokens}, {"parts", parts}}};
}

const DenseRequest kQuantizedPrompt{.tokens = 16, .weight_format = "q4_k"};

TEST_F(GpuTest, MultipliesEveryWeightTypeByEveryKernel) {
  for (const TensorType type : kWeightTypes) {
    // A row takes a warp more than one step, and may end inside a step of the tile kernel.
    const std::string name =
        fmt::format("matmul/{}-19x{}", to_lower(type_name(type)), whole_blocks(type, 1029));
    expect_right(name + "-t1");
    expect_right(name + "-t11", DenseRequest{}, {"cublaslt", {{"algorithm", 0}}});
    if (!cuda::encoding_of(type).is_integer()) {
      expect_right(name + "-t11", DenseRequest{}, {"vector", {{"split", 1}, {"prefetch", 25}}});
      continue;
    }
    const std::string shorter =
        fmt::format("matmul/{}-19x{}", to_lower(type_name(type)), whole_blocks(type, 288));
    expect_right(shorter + "-t19", kQuantizedPrompt, tiles(cuda::kNarrowTile, 1));
    expect_right(shorter + "-t19", kQuantizedPrompt, tiles(cuda::kWideTile, 1));
  }
}

TEST_F(GpuTest, MultipliesEveryNumberOfTokensAndUnderEveryPlan) {
  for (const int tokens : {2, 3, 8, 9, 16, 17, 33}) {
    expect_right(fmt::format("matmul/q5_0-33x96-t{}", tokens));
    expect_right(fmt::format("matmul/f16-33x96-t{}", tokens));
  }
  for (const char* tiny : {"f16-1x1-t1", "f32-3x7-t2", "bf16-5x9-t9", "q8_0-301x64-t17"}) {
    expect_right(fmt::format("matmul/{}", tiny));
  }
  for (const auto& [tokens, columns] : {std::pair{1, 4352}, {3, 512}}) {
    const DenseRequest request{.role = DenseRole::kDown, .tokens = tokens, .weight_format = "q4_k"};
    for (const Plan& plan : cuda::candidate_plans(gpu, request, Breadth::kLikely)) {
      expect_right(fmt::format("matmul/q4_k-21x{}-t{}", columns, tokens), request, plan);
    }
  }
}

// The last tile of tokens leaves half of its warps idle, and the parts of a row are unequal.
TEST_F(GpuTest, MultipliesSeveralTilesInSeveralParts) {
  expect_right("matmul/q4_1-131x416-t131", kQuantizedPrompt, tiles(cuda::kWideTile, 3));
  expect_right("matmul/q6_k-67x512-t37", kQuantizedPrompt, tiles(cuda::kNarrowTile, 3));
}

// Decode reads every byte, so a type that grows is slower by as much.
TEST(RowPackerTest, FewTypesGrowByMoreThanAFewPercent) {
  using enum TensorType;
  const std::map<TensorType, double> grown{{kIQ2_XS, 1.11}, {kQ2_0, 1.12},  {kIQ1_M, 1.18},
                                           {kTQ1_0, 1.26},  {kIQ1_S, 1.32}, {kQ1_0, 2}};
  for (const TensorType type : kWeightTypes) {
    const cuda::RowPacker packer({.name = "row", .type = type, .shape = {4096, 1, 1, 1}});
    EXPECT_LE(packer.layout().bytes,
              (grown.contains(type) ? grown.at(type) : 1.04) * packer.stored_row_bytes())
        << type_name(type);
  }
}

TEST_F(GpuTest, AddsLowRankUpdates) {
  for (const char* shape : {"r2-q4_k-37x256-t1", "r9-f16-37x100-t3", "r16-q8_0-37x96-t20"}) {
    expect_right(fmt::format("lora/{}", shape));
  }
}

TEST_F(GpuTest, RoutesToExpertsPerTokenAndGrouped) {
  using enum TensorType;
  constexpr const char* kActivations[] = {"silu", "gelu", "clamped"};
  const Plan grouped{"grouped", {{"tokens", 0}}};
  int turn = 0;
  for (const TensorType type : {kF32, kBF16, kMXFP8, kQ8_0, kQ4_K, kMXFP4, kIQ2_XXS}) {
    const std::string name = fmt::format("matmul/experts-{0}-{1}x{1}-2of3",
                                         to_lower(type_name(type)), whole_blocks(type, 30));
    const char* activation = kActivations[turn++ % 3];
    expect_right(fmt::format("{}-t1-{}", name, activation));
    expect_right(fmt::format("{}-t2-{}", name, activation), ExpertsRequest{}, grouped);
  }
  // These cover experts with several groups, more experts than lanes, and experts with no token.
  expect_right("matmul/experts-q4_0-32x64-2of3-t53");
  expect_right("matmul/experts-f16-32x64-2of3-t14");
  expect_right("matmul/experts-q4_0-32x64-2of3-t14", ExpertsRequest{},
               {"grouped", {{"tokens", 128}}});
  expect_right("matmul/experts-q4_0-32x64-3of41-t5", ExpertsRequest{}, grouped);
  expect_right("matmul/experts-q4_0-64x64-3of41-t5", ExpertsRequest{},
               {"per-token", {{"split", 4}}});
}

TEST_F(GpuTest, AddsSharedExpertsUnderBothScorings) {
  for (const char* rest : {"t1-shared96", "t9-shared96", "t1-shared64-sigmoid", "t9-sigmoid"}) {
    expect_right(fmt::format("matmul/experts-q4_0-32x64-2of5-{}", rest));
  }
}

TEST_F(GpuTest, AttendsWithEveryHeadSizeAndCacheType) {
  for (const TensorType type : kCacheTypes) {
    const std::string name = to_lower(type_name(type));
    for (const int size : {is_quantized(type) ? 32 : 37, 128, 192, 512}) {
      expect_right(fmt::format("attention/decode-{}-h3-kv1-d{}-n70", name, size));
      expect_right(
          fmt::format("attention/prefill-{}-h1-kv1-d{}-n{}", name, size, size > 128 ? 35 : 67));
    }
  }
  expect_right("attention/prefill-f16-h4-kv1-d256-n35");
  expect_right("attention/prefill-f16-h4-kv1-d320-n17");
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
    expect_right("attention/decode-q4_0-h2-kv1-d128-n300", request, plan);
  }
}

TEST_F(GpuTest, RunsTheDeltaNet) {
  for (const char* name :
       {"delta-h4-k2-d32-t1", "delta-h2-k1-d128-t11", "delta-h3-k3-d48-v16-c8-t2-s3",
        "delta-h1-k1-d144-v32-c1-t9-kda", "conv-80-t1", "conv-272-c8-t19", "norm-h5-d48-t3"}) {
    expect_right(fmt::format("recurrent/{}", name));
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
  for (const auto& [name, cause] : {std::pair{"attention/decode-f16-h1-kv1-d640-n9", "up to 512"},
                                    {"recurrent/delta-h1-k1-d1040-v16-t1", "up to 1024"}}) {
    EXPECT_THAT(failure_of<Unavailable>([&, own = name] { expect_right(own); }), HasSubstr(cause));
  }
}

}  // namespace
}  // namespace dyno::test
