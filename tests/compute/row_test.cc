#include <cmath>
#include <numeric>

#include "support/support.h"

namespace dyno::test {
namespace {

using testing::FloatNear;
using RowTest = KernelTest;

TEST_P(RowTest, GivesKnownAnswers) {
  const RowKernels& row = kernels().row;
  std::vector<float> values{1, 7};
  const std::vector<float> weights{10, -5};
  row.rms_norm(values.data(), weights.data(), 2, 0, values.data());
  EXPECT_THAT(values, ElementsAre(FloatNear(2, 1e-5F), FloatNear(-7, 1e-5F)));

  values = {1001, 1007};
  const std::vector<float> biases{1, 2};
  row.layer_norm(values.data(), weights.data(), biases.data(), 2, 0, values.data());
  EXPECT_THAT(values, ElementsAre(FloatNear(-9, 1e-5F), FloatNear(-3, 1e-5F)));

  const std::vector<float> quarter_turn_then_none{0, 1, 1, 0};
  values = {1, 2, 3, 4};
  row.rope(values.data(), quarter_turn_then_none.data(), 2, RopePairing::kAdjacent);
  EXPECT_THAT(values, ElementsAre(-2, 1, 3, 4));
  values = {1, 2, 3, 4};
  row.rope(values.data(), quarter_turn_then_none.data(), 2, RopePairing::kHalves);
  EXPECT_THAT(values, ElementsAre(-3, 2, 1, 4));

  const std::vector<float> twos(3, 2);
  for (const auto& [activation, at_one] :
       {std::pair{GateActivation::kSilu, 0.7310586F}, {GateActivation::kGeluTanh, 0.8411920F}}) {
    values = {1, 1000, -1000};
    row.gate(values.data(), twos.data(), 3, activation);
    EXPECT_THAT(values, ElementsAre(FloatNear(2 * at_one, 1e-6F), 2000, FloatNear(0, 1e-12F)));
  }
}

TEST_P(RowTest, AppliesEveryFunctionAsTheReferenceDoes) {
  using enum RowFunction::Kind;
  for (const auto kind : {kAffine, kClamp, kExp, kGeluTanh, kRelu, kSigmoid, kSilu, kSoftplus,
                          kSquare, kTanh, kL2Norm, kLayerNorm, kRmsNorm, kSoftmax, kSum}) {
    for (const auto& [size, bound] :
         {std::pair{3, 1.0F}, {16, 1e-4F}, {70, 0.3F}, {71, 4.0F}, {1030, 40.0F}}) {
      std::vector<float> actual = random_floats(size, random, bound);
      std::vector<float> expected = actual;
      const RowFunction function{kind, 0.5F, 2};
      kernels().row.apply(function, actual.data(), size, actual.data());
      kReferenceKernels.row.apply(function, expected.data(), size, expected.data());
      EXPECT_LT(relative_error(actual, expected), 5e-6) << static_cast<int>(kind) << " " << size;
    }
  }
}

TEST_P(RowTest, DoesArithmeticWithRowsAndScalars) {
  using enum Arithmetic;
  constexpr int kSize = 19;
  const std::vector<float> sixes(kSize, 6);
  const std::vector<float> twos(kSize, 2);
  for (const auto& [arithmetic, answer] :
       {std::pair{kAdd, 8.0F}, {kSubtract, 4.0F}, {kMultiply, 12.0F}, {kDivide, 3.0F}}) {
    std::vector<float> of_rows(kSize);
    std::vector<float> of_scalar(kSize);
    kernels().row.combine(arithmetic, sixes.data(), twos.data(), kSize, of_rows.data());
    kernels().row.combine_scalar(arithmetic, sixes.data(), 2, kSize, of_scalar.data());
    EXPECT_THAT(of_rows, testing::Each(answer));
    EXPECT_THAT(of_scalar, testing::Each(answer));
  }
}

TEST_P(RowTest, NarrowsToTheBytesOfTheReference) {
  for (const TensorType type : kCacheTypes) {
    const int size = is_quantized(type) ? 96 : 99;
    const std::vector<float> values = random_floats(size, random, 8);
    std::vector<uint8_t> actual(stored_bytes(type, size));
    std::vector<uint8_t> expected = actual;
    kernels().row.narrow(type, values.data(), size, actual.data());
    kReferenceKernels.row.narrow(type, values.data(), size, expected.data());
    EXPECT_EQ(actual, expected) << type_name(type);
  }
}

TEST_P(RowTest, MatchesTheReferenceAtAnySize) {
  for (const int size : {2, 6, 16, 30, 64, 70, 1030}) {
    const std::vector<float> first = random_floats(size, random, 8);
    const std::vector<float> second = random_floats(size, random);
    const auto expect_same = [&](const char* name, auto operation) {
      std::vector<float> actual = first;
      std::vector<float> expected = first;
      operation(kernels().row, actual.data());
      operation(kReferenceKernels.row, expected.data());
      EXPECT_LT(relative_error(actual, expected), 2e-6) << name << " of " << size;
    };
    const float* other = second.data();
    expect_same("norm",
                [&](auto& row, float* data) { row.rms_norm(data, other, size, 1e-2F, data); });
    expect_same("layer norm", [&](auto& row, float* data) {
      row.layer_norm(data, other, first.data(), size, 1e-2F, data);
    });
    expect_same("sum", [&](auto& row, float* data) { row.add_scaled(data, other, -3, size); });
    expect_same("scale", [&](auto& row, float* data) { row.scale(data, -3, size); });
    expect_same("sigmoid", [&](auto& row, float* data) { row.sigmoid_gate(data, other, size); });
    expect_same("soft cap", [&](auto& row, float* data) { row.soft_cap(data, 3, size, data); });
    for (const RopePairing pairing : {RopePairing::kAdjacent, RopePairing::kHalves}) {
      expect_same("rope",
                  [&](auto& row, float* data) { row.rope(data, other, size / 2, pairing); });
    }
    for (const GateActivation activation :
         {GateActivation::kSilu, GateActivation::kGeluTanh, GateActivation::kClampedSwiglu}) {
      expect_same("gate", [&](auto& row, float* data) { row.gate(data, other, size, activation); });
    }
  }
}

TEST_P(RowTest, ProbeReadsEveryWordAndCountsEveryRound) {
  std::vector<uint32_t> words(3 * ProbeKernels::kReadUnitWords);
  for (uint32_t& word : words) word = static_cast<uint32_t>(random.next());
  const ProbeKernels& probe = kernels().probe;
  for (int pattern = 0; pattern < ProbeKernels::kReadPatterns; ++pattern) {
    EXPECT_EQ(probe.read(words.data(), std::ssize(words), pattern),
              std::accumulate(words.begin(), words.end(), 0U));
  }
  for (const auto peak :
       {probe.float_peak, probe.integer_peak, probe.bfloat_peak, probe.half_peak}) {
    if (peak == nullptr) continue;
    EXPECT_GE(peak(1), 32);
    EXPECT_EQ(peak(40'000), 40'000 * peak(1));
  }
}

TEST_P(RowTest, ClampsGptOssActivation) {
  std::vector<float> gates{1, 100, 100};
  kernels().row.gate(gates.data(), std::vector{1.0F, 100.0F, -100.0F}.data(), 3,
                     GateActivation::kClampedSwiglu);
  EXPECT_LT(relative_error(gates, std::vector{1.691591F, 55.99963F, -41.99972F}), 1e-6);
}

DYNO_ON_EVERY_SET(RowTest);

TEST(RopeTableTest, NtkRaisesTheBaseAndLinearSlowsEveryPair) {
  const auto angles = [](const RopeSettings& settings, int position) {
    std::vector<float> values(64);
    RopeTable(settings).angles(position, values.data());
    return values;
  };
  EXPECT_LT(
      relative_error(
          angles({.dimensions = 64, .scaling = RopeSettings::Scaling::kNtk, .stretch = 4}, 900),
          angles({.dimensions = 64, .base = 10000 * std::pow(4, 64.0 / 62)}, 900)),
      1e-6);
  EXPECT_LT(relative_error(angles({.dimensions = 64, .stretch = 4}, 900),
                           angles({.dimensions = 64}, 225)),
            1e-6);
}

}  // namespace
}  // namespace dyno::test
