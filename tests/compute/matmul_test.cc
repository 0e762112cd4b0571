#include <cmath>
#include <cstring>

#include "base/arithmetic.h"
#include "model/quant/block_formats.h"
#include "model/quant/quantize.h"
#include "model/synthetic/random_weights.h"
#include "support/support.h"

namespace dyno::test {
namespace {

struct Weights {
  TensorType type;
  int rows;
  int columns;
  Bytes stored{stored_bytes(type, int64_t{rows} * columns)};
};

// This many floats separate one token's outputs from the next, and must not change.
constexpr int kGap = 3;
constexpr float kBefore = 0.5F;

constexpr WeightLayout kLayouts[] = {WeightLayout::kRepacked, WeightLayout::kInPlace};

std::vector<float> multiply(const KernelSet& set, WeightLayout layout, const Weights& weights,
                            const std::vector<float>& inputs, bool accumulate,
                            std::optional<MatmulTiling> tiling = {},
                            const std::vector<int>& cuts = {0, 0}) {
  const MatrixKernels& kernels = *set.matrix(weights.type, layout);
  const int64_t tile_bytes = kernels.tile_bytes(weights.columns);
  const Bytes packed(divide_up(weights.rows, kTileRows) * tile_bytes);
  for (int row = 0; layout == WeightLayout::kRepacked && row < weights.rows; row += kTileRows) {
    kernels.pack_tile(weights.stored.data() + stored_bytes(weights.type, row * weights.columns),
                      std::min(kTileRows, weights.rows - row), weights.columns,
                      packed.data() + row / kTileRows * tile_bytes);
  }
  const int tokens = static_cast<int>(inputs.size()) / weights.columns;
  std::vector<Bytes> prepared;
  std::vector<const uint8_t*> rows;
  for (int token = 0; token < tokens; ++token) {
    uint8_t* target = prepared.emplace_back(kernels.input_bytes(weights.columns)).data();
    kernels.prepare_input(&inputs[token * weights.columns], weights.columns, target);
    rows.push_back(target);
  }
  std::vector<float> outputs(tokens * (weights.rows + kGap) - kGap, kBefore);
  const Bytes scratch(kMatmulScratchBytes, 0xff);
  for (size_t cut = 1; cut < cuts.size(); ++cut) {
    kernels.multiply({layout == WeightLayout::kRepacked ? packed.data() : weights.stored.data(),
                      weights.rows, weights.columns, rows.data(), tokens, outputs.data(),
                      weights.rows + kGap, accumulate, scratch.data(),
                      tiling.value_or(kernels.default_tiling), cuts[cut - 1], cuts[cut]});
  }
  return outputs;
}

class MatmulTest : public KernelTest {
 protected:
  Weights random_weights(TensorType type, int rows, int columns) {
    Weights weights{type, rows, columns};
    fill_random_weights(type, int64_t{rows} * columns, 1, random, weights.stored.data());
    return weights;
  }

  // These activations survive 8-bit quantization exactly, so the comparison can be as tight as for
  // floats. Most are small, as real ones are, and no large one has a neighbour of its own sign, so
  // no simd::Guard changes their scale.
  std::vector<float> exact_inputs(int tokens, int columns) {
    std::vector<float> inputs(tokens * columns);
    for (size_t index = 0; index < inputs.size(); ++index) {
      int64_t code = index % 32 == 5 ? 127 : random.below(255) - 127;
      if (index % 8 != 2 && index % 32 != 5) code /= 4;
      if (index % 32 == 4) code = -std::abs(code);
      if (index % 8 == 3 && inputs[index - 1] * static_cast<float>(code) > 0) code = -code;
      inputs[index] = std::ldexp(static_cast<float>(code), -7 - static_cast<int>(index / 256 % 3));
    }
    return inputs;
  }

  // Repacked F16 weights may be multiplied in fp16.
  static double tolerance_for(TensorType type, double usual) {
    return type == TensorType::kF16 && kernels().probe.half_peak != nullptr ? kHalfTolerance
                                                                            : usual;
  }

  static void expect_like_reference(const Weights& weights, const std::vector<float>& inputs,
                                    double tolerance, bool accumulate = false) {
    tolerance = tolerance_for(weights.type, tolerance);
    const std::vector<float> expected =
        multiply(kReferenceKernels, WeightLayout::kInPlace, weights, inputs, accumulate);
    for (const WeightLayout layout : kLayouts) {
      EXPECT_LT(relative_error(multiply(kernels(), layout, weights, inputs, accumulate), expected),
                tolerance)
          << type_name(weights.type) << (layout == WeightLayout::kInPlace ? " in place: " : ": ")
          << weights.rows << " x " << weights.columns << ", " << inputs.size() / weights.columns
          << " tokens";
    }
  }
};

TEST_P(MatmulTest, GivesAKnownAnswer) {
  const Weights weights{TensorType::kQ8_0, 2, 32};
  std::vector<float> values(64, 0);
  values[0] = 127;
  values[1] = -3;
  values[63] = -254;
  quantize(weights.type, values, weights.stored.data());
  std::vector<float> input(32, 0);
  input[0] = 2;
  input[1] = 10;
  input[31] = 127;
  EXPECT_THAT(multiply(kernels(), WeightLayout::kRepacked, weights, input, true),
              ElementsAre(testing::FloatEq(224 + kBefore), testing::FloatEq(-254 * 127 + kBefore)));
}

TEST_P(MatmulTest, MultipliesF16WeightsNearTheirLargestValue) {
  const Weights weights{TensorType::kF16, 19, 128};
  std::vector<float> values(size_t{19} * 128, 60000);
  for (size_t index = 0; index < values.size(); index += 3) values[index] = -9000;
  quantize(weights.type, values, weights.stored.data());
  std::vector<float> inputs = exact_inputs(7, 128);
  for (float& input : inputs) input = std::abs(input);
  expect_like_reference(weights, inputs, 1e-5, true);
}

TEST_P(MatmulTest, ReadsTheStoragesThatGgufLacks) {
  const auto first_two = [](TensorType type, std::initializer_list<uint8_t> start) {
    const Weights weights{type, 1, 64};
    std::copy(start.begin(), start.end(), weights.stored.data());
    std::vector<float> inputs(128);
    inputs[0] = inputs[65] = 1;
    const std::vector<float> outputs =
        multiply(kernels(), WeightLayout::kRepacked, weights, inputs, false);
    return std::vector{outputs.front(), outputs.back()};
  };
  // The block holds a scale of 4, then -1.5 and the smallest subnormal.
  EXPECT_THAT(first_two(TensorType::kMXFP8, {129, 0xbc, 0x01}), ElementsAre(-6, 0x1p-7F));
  // The block starts with a scale of 2 and a bias of -1, in F16.
  EXPECT_LT(relative_error(first_two(TensorType::kAffine4, {0, 0x40, 0, 0xbc, 0xf3}),
                           std::vector{5.0F, 29.0F}),
            1e-6);
  EXPECT_LT(relative_error(first_two(TensorType::kAffine8, {0, 0x40, 0, 0xbc, 3, 255}),
                           std::vector{5.0F, 509.0F}),
            1e-6);
}

TEST_P(MatmulTest, GivesTheSameAnswerInEveryTiling) {
  for (const TensorType type : kWeightTypes) {
    const Weights weights = random_weights(type, 33, 768);
    const std::vector<float> inputs = exact_inputs(11, 768);
    const std::vector<float> expected =
        multiply(kernels(), WeightLayout::kRepacked, weights, inputs, true);
    for (const MatmulTiling tiling :
         {MatmulTiling{99, 0, 256, 1}, {0, 64, 256, 1}, {0, 64, 512, 3}, {0, 64, 65536, 64}}) {
      for (const WeightLayout layout : kLayouts) {
        EXPECT_LT(
            relative_error(multiply(kernels(), layout, weights, inputs, true, tiling), expected),
            tolerance_for(type, 1e-5))
            << type_name(type);
      }
    }
  }
}

TEST_P(MatmulTest, MatchesTheReferenceAtEveryTokenCount) {
  for (const TensorType type : kWeightTypes) {
    const Weights weights = random_weights(type, 37, 512);
    for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 13, 16, 20, 23}) {
      expect_like_reference(weights, exact_inputs(tokens, 512), 1e-5, tokens % 2 == 0);
    }
  }
}

TEST_P(MatmulTest, HandlesRaggedRowsAndOddBlockCounts) {
  for (const TensorType type : kWeightTypes) {
    const int columns =
        is_quantized(type) ? 3 * static_cast<int>(find_traits(type)->block_weights) : 19;
    for (const int rows : {1, 7, 16, 17, 32, 33, 65}) {
      const Weights weights = random_weights(type, rows, columns);
      for (const int tokens : {2, 10}) {
        expect_like_reference(weights, exact_inputs(tokens, columns), 1e-5);
      }
    }
  }
}

TEST_P(MatmulTest, PutsEachStripeInItsPlace) {
  for (const TensorType type : kWeightTypes) {
    for (const auto& [tokens, rows] : {std::pair{1, 64}, {1, 157}, {2, 77}}) {
      const std::vector<float> input = exact_inputs(tokens, 256);
      const Weights weights = random_weights(type, rows, 256);
      expect_like_reference(weights, input, 1e-5, true);
      MatmulTiling whole = kernels().matrix(type, WeightLayout::kRepacked)->default_tiling;
      whole.striped = 0;
      EXPECT_LT(
          relative_error(multiply(kernels(), WeightLayout::kRepacked, weights, input, false, whole),
                         multiply(kernels(), WeightLayout::kRepacked, weights, input, false)),
          1e-6);
    }
  }
}

TEST_P(MatmulTest, AddsUpRangesOfColumnsToTheWholeProduct) {
  for (const TensorType type : kWeightTypes) {
    const Weights weights = random_weights(type, 39, 1024);
    const int cut = is_quantized(type) ? kSlabColumnStep : kFloatColumnStep;
    for (const int tokens : {1, 2, 3}) {
      const std::vector<float> inputs = exact_inputs(tokens, 1024);
      EXPECT_LT(relative_error(multiply(kernels(), WeightLayout::kRepacked, weights, inputs, true,
                                        MatmulTiling{8, 512, 256, 1, 1}, {0, cut, 768, 1024}),
                               multiply(kernels(), WeightLayout::kRepacked, weights, inputs, true)),
                1e-5)
          << type_name(type);
    }
  }
}

TEST_P(MatmulTest, KeepsActivationsBeyondTheRangeOfF16) {
  for (const float size : {1e-12F, 1e12F}) {
    expect_like_reference(random_weights(TensorType::kF16, 32, 200),
                          random_floats(200, random, size), 1e-5);
  }
}

TEST_P(MatmulTest, SumsRowsLongerThanItsScratch) {
  for (const TensorType type : kWeightTypes) {
    expect_like_reference(random_weights(type, 5, 8448), exact_inputs(9, 8448), 1e-5);
  }
}

// Sets every byte of every block but its scale and minimum.
void fill_codes(const Weights& weights, const BlockLayout& layout, uint8_t fill) {
  const int scale_end =
      layout.scale == ScaleKind::kInFields
          ? 0
          : layout.scale_offset +
                (layout.scale == ScaleKind::kScattered ? 8 : layout.repacked_scale_bytes());
  for (int64_t index = 0; index < stored_bytes(weights.type, weights.rows * weights.columns);
       ++index) {
    const int64_t place = index % layout.bytes;
    if (place < layout.scale_offset || place >= scale_end) weights.stored.data()[index] = fill;
  }
}

// Sums that are kept in 16 bits, or that saturate, fail here.
TEST_P(MatmulTest, SurvivesExtremeCodes) {
  for (const TensorType type : kWeightTypes) {
    BlockLayout layout{type};
    if (!visit_block_format(type, [&]<class Format>(Format) { layout = Format::kLayout; })) {
      continue;
    }
    for (const int fill : {0x00, 0x77, 0x7f, 0x80, 0xff}) {
      const Weights weights = random_weights(type, 4, 256);
      fill_codes(weights, layout, fill);
      for (const float input : {127.0F, -127.0F}) {
        for (const int tokens : {1, 9}) {
          // Where the scale grows to keep 16-bit sums in range, the codes are no longer exact.
          const bool may_round = layout.levels == Levels::kNonLinear;
          expect_like_reference(weights, std::vector(tokens * 256, input),
                                may_round ? 0.011 : 1e-4);
        }
      }
    }
  }
}

TEST_P(MatmulTest, LosesNoMoreThanEightBitRounding) {
  // Uniform inputs rounded to 255 levels are off by 1/254 of their own spread. They are the worst
  // case for the types whose activations have fewer levels where they sum in 16 bits.
  for (const TensorType type : kWeightTypes) {
    using enum TensorType;
    const bool is_limited =
        type == kIQ2_XXS || type == kIQ3_XXS || type == kIQ4_NL || type == kIQ4_XS;
    const double slack = is_limited ? 2.1 : 1.25;
    expect_like_reference(random_weights(type, 64, 256), random_floats(12 * 256, random),
                          is_quantized(type) || type == TensorType::kBF16 ? slack / 254 : 1e-5);
  }
}

TEST_P(MatmulTest, KeepsAnOutlierFromBlurringOtherChunksOfASmallBlock) {
  for (const TensorType type : {TensorType::kQ1_0, TensorType::kQ2_0, TensorType::kNVFP4}) {
    std::vector<float> inputs = exact_inputs(2, 128);
    for (int index = 0; index < 32; ++index) inputs[index] *= 16;
    expect_like_reference(random_weights(type, 9, 128), inputs, 1e-5);
  }
}

TEST_P(MatmulTest, GivesZeroForAZeroInput) {
  for (const TensorType type : kWeightTypes) {
    EXPECT_THAT(multiply(kernels(), WeightLayout::kRepacked, random_weights(type, 3, 256),
                         std::vector(256, 0.0F), false),
                testing::Each(0.0F));
  }
  EXPECT_EQ(kernels().matrix(TensorType{15}, WeightLayout::kRepacked), nullptr);
}

TEST_P(MatmulTest, RepacksToTheSizeThatTheHostExpects) {
  const bool is_reference = &kernels() == &kReferenceKernels;
  for (const TensorType type : kWeightTypes) {
    const int64_t stored = stored_bytes(type, kTileRows * 512);
    EXPECT_EQ(kernels().matrix(type, WeightLayout::kInPlace)->tile_bytes(512), stored);
    EXPECT_EQ(kernels().matrix(type, WeightLayout::kRepacked)->tile_bytes(512),
              is_reference ? stored : repacked_bytes(type, kTileRows * 512))
        << type_name(type);
  }
}

DYNO_ON_EVERY_SET(MatmulTest);

}  // namespace
}  // namespace dyno::test
