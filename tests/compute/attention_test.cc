#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "compute/engine/cpu/attention.h"
#include "compute/kernels/cache_rows.h"
#include "support/support.h"

namespace dyno::test {
namespace {

struct Problem {
  TensorType cache_type;
  int head_size;
  int heads;
  int tokens;
  int positions;  // The tokens are the last of them.
  int begin = 0;
  int end = positions;
  int window = 0;
  int latent_size = 0;
  std::vector<int> pages{};
  std::vector<float> sinks{};
  std::vector<float> queries{};
  std::vector<float> keys{};
  std::vector<float> values{};
};

struct Answer {
  std::vector<float> outputs;
  std::vector<float> log2_sums;
};

Answer attend(const KernelSet& set, const Problem& problem) {
  const AttentionKernels& ordinary = *set.attention(problem.cache_type);
  const AttentionKernels& kernels = problem.latent_size == 0 ? ordinary : *ordinary.latent;
  const int size = problem.head_size;
  const int value_size = problem.latent_size == 0 ? size : problem.latent_size;
  const Bytes cache(divide_up(problem.positions, kCacheBlockPositions) * kernels.block_bytes(size));
  for (int position = 0; position < problem.positions; ++position) {
    const int slot =
        problem.pages.empty() ? position : problem.pages[position / 64] * 64 + position % 64;
    kernels.store(&problem.keys[position * size], &problem.values[position * size], size, slot,
                  cache.data());
  }
  const int rows = problem.tokens * problem.heads;
  Answer answer{std::vector<float>(rows * value_size), std::vector<float>(rows)};
  const Bytes scratch(kernels.scratch_bytes(rows, size), 0xff);
  kernels.attend({problem.queries.data(), answer.outputs.data(), problem.heads * size,
                  problem.heads * value_size, problem.tokens, problem.heads, size,
                  problem.positions - problem.tokens, cache.data(), problem.begin, problem.end,
                  1 / std::sqrt(static_cast<float>(size)), answer.log2_sums.data(), scratch.data(),
                  problem.pages.empty() ? nullptr : problem.pages.data(), problem.window,
                  problem.sinks.empty() ? nullptr : problem.sinks.data(), problem.latent_size});
  return answer;
}

class AttentionTest : public KernelTest {
 protected:
  Problem filled(Problem problem) {
    problem.queries = random_floats(problem.tokens * problem.heads * problem.head_size, random, 4);
    if (is_quantized(problem.cache_type)) {
      // These queries survive 8-bit quantization exactly, and have a different scale for each 32
      // values.
      for (size_t index = 0; index < problem.queries.size(); ++index) {
        const float level = index % 32 == 0 ? 127 : std::round(31 * problem.queries[index]);
        problem.queries[index] = level / static_cast<float>(30 + index / 32 % 7);
      }
    }
    if (problem.cache_type == TensorType::kQ4_0 && problem.head_size % 64 == 0) {
      // The kernel's rotation undoes this one.
      hadamard_transform(problem.queries.data(), static_cast<int>(problem.queries.size()),
                         problem.head_size & -problem.head_size, problem.queries.data());
    }
    problem.keys = random_floats(problem.positions * problem.head_size, random, 2);
    problem.values = random_floats(problem.positions * problem.head_size, random);
    return problem;
  }

  static void expect_like_reference(const Problem& problem, double tolerance = 1e-5) {
    SCOPED_TRACE(fmt::format("{}, head size {}, {} heads, {} of {} tokens",
                             type_name(problem.cache_type), problem.head_size, problem.heads,
                             problem.tokens, problem.positions));
    const Answer actual = attend(kernels(), problem);
    const Answer expected = attend(kReferenceKernels, problem);
    const bool gathers_halves =
        problem.cache_type == TensorType::kF16 && kernels().probe.half_peak != nullptr;
    EXPECT_LT(relative_error(actual.outputs, expected.outputs),
              gathers_halves ? kHalfTolerance : tolerance);
    EXPECT_LT(relative_error(actual.log2_sums, expected.log2_sums), tolerance);
  }
};

TEST_P(AttentionTest, AveragesWhatEachTokenMaySee) {
  Problem problem = filled({TensorType::kF16, 32, 1, 3, 3});
  std::fill(problem.queries.begin(), problem.queries.end(), 0.0F);
  for (int position = 0; position < 3; ++position) problem.values[position * 32] = 6.0F * position;
  const Answer answer = attend(kernels(), problem);
  EXPECT_FLOAT_EQ(answer.outputs[0], 0);
  EXPECT_FLOAT_EQ(answer.outputs[32], 3);
  EXPECT_NEAR(answer.outputs[64], 6,
              kernels().probe.half_peak == nullptr ? 1e-6 : 6 * kHalfTolerance);
  EXPECT_NEAR(answer.log2_sums[1], 1, 1e-6);
  problem.window = 2;
  EXPECT_FLOAT_EQ(attend(kernels(), problem).outputs[64], 9);
  problem.sinks = {std::log(4.0F)};
  EXPECT_NEAR(attend(kernels(), problem).outputs[64], 3, 1e-5);
}

TEST_P(AttentionTest, MatchesTheReferenceWithWindowsPagesAndSinks) {
  for (const TensorType type : kCacheTypes) {
    for (const int window : {1, 7, 64, 65, 130}) {
      for (const int tokens : {1, 70}) {
        Problem problem = filled({type, 32, 3, tokens, 200, 0, 200, window});
        const Answer in_order = attend(kernels(), problem);
        problem.pages = {2, 0, 3, 1};
        EXPECT_EQ(attend(kernels(), problem).outputs, in_order.outputs);
        if (window % 2 == 1) problem.sinks = {-40, 3, 12};
        expect_like_reference(problem);
      }
    }
  }
}

TEST_P(AttentionTest, MatchesTheReferenceForOneToken) {
  for (const TensorType type : kCacheTypes) {
    for (const int heads : {1, 3, 4, 8}) {
      for (const int positions : {1, 63, 64, 65, 200}) {
        expect_like_reference(filled({type, 64, heads, 1, positions}));
      }
    }
  }
}

TEST_P(AttentionTest, MatchesTheReferenceForManyTokens) {
  for (const TensorType type : kCacheTypes) {
    expect_like_reference(filled({type, 64, 2, 70, 70}));
    expect_like_reference(filled({type, 128, 4, 5, 130}));
    expect_like_reference(filled({type, 96, 1, 2, 65}));
  }
}

TEST_P(AttentionTest, HandlesHeadsThatAreNoMultipleOfAVector) {
  for (const int size : {2, 40, 80, 100}) {
    expect_like_reference(filled({TensorType::kF16, size, 2, 1, 70}));
    expect_like_reference(filled({TensorType::kBF16, size, 2, 9, 70}));
  }
}

TEST_P(AttentionTest, AttendsToPartOfTheCache) {
  expect_like_reference(filled({TensorType::kF16, 64, 4, 2, 300, 64, 192}));
  // The first of these two tokens lies before the part, and sees nothing of it.
  const Answer answer = attend(kernels(), filled({TensorType::kF16, 32, 1, 2, 65, 64}));
  EXPECT_EQ(answer.log2_sums[0], -HUGE_VALF);
  EXPECT_EQ(answer.outputs[0], 0);
  EXPECT_NE(answer.outputs[32], 0);
}

TEST_P(AttentionTest, FollowsScoresThatGrowBeyondTheRangeOfFloats) {
  Problem problem = filled({TensorType::kF16, 64, 2, 3, 260});
  for (size_t index = 0; index < problem.keys.size(); ++index) {
    problem.keys[index] *= static_cast<float>(index) / 500;
  }
  expect_like_reference(problem, 1e-4);
}

// With many rows, wide heads may be multiplied in 16-bit fixed point. F16 has an epsilon of 1e-3.
constexpr double kFixedPointTolerance = 1e-3;

TEST_P(AttentionTest, MatchesTheReferenceForWideHeads) {
  for (const TensorType type : kCacheTypes) {
    for (const int size : {256, 512}) {
      for (const int heads : {2, 6, 8, 16}) {
        expect_like_reference(filled({type, size, heads, 1, 70}));
      }
      expect_like_reference(filled({type, size, 6, 5, 67}), kFixedPointTolerance);
    }
    Problem windowed = filled({type, 256, 2, 30, 150, 0, 150, 20});
    windowed.pages = {2, 0, 1};
    windowed.sinks = {-40, 3};
    expect_like_reference(windowed, kFixedPointTolerance);
  }
}

// Parallel vectors give the largest sums, and a lone number the largest codes.
TEST_P(AttentionTest, WideHeadsNeitherOverflowNorDivideByZero) {
  for (const int nonzero : {0, 1, 256}) {
    Problem problem = filled({TensorType::kF16, 256, 8, 3, 128});
    for (std::vector<float>* numbers : {&problem.queries, &problem.keys, &problem.values}) {
      for (int index = 0; index < std::ssize(*numbers); ++index) {
        (*numbers)[index] = index % 256 < nonzero ? -0.5F : 0;
      }
    }
    problem.values[5] = 60'000;
    expect_like_reference(problem, kFixedPointTolerance);
  }
}

// Plain fixed point would be wrong by up to 4e-3 in these two tests.
TEST_P(AttentionTest, WideHeadsStayExactBesideOutlierChannels) {
  const auto amplify = [](std::vector<float>& numbers, size_t channel) {
    for (size_t index = channel; index < numbers.size(); index += 256) numbers[index] *= 100;
  };
  Problem plain = filled({TensorType::kF16, 256, 8, 3, 130});
  for (float& query : plain.queries) query /= 4;
  Problem problem = plain;
  amplify(problem.values, 7);
  expect_like_reference(problem, kFixedPointTolerance / 2);
  problem = plain;
  amplify(problem.keys, 7);
  expect_like_reference(problem, kFixedPointTolerance / 2);
  for (const size_t channel : {7, 9}) {
    problem.queries = plain.queries;
    amplify(problem.queries, channel);
    expect_like_reference(problem, kFixedPointTolerance);
  }
}

// The first position takes most of the attention, and has a tiny value.
TEST_P(AttentionTest, WideHeadsStayExactBesideAnAttentionSink) {
  Problem problem = filled({TensorType::kF16, 256, 8, 3, 130});
  for (size_t index = 0; index < problem.queries.size(); ++index) {
    problem.queries[index] = index % 256 == 0 ? 4 : problem.queries[index] / 4;
  }
  problem.keys[0] = 28;
  for (int index = 0; index < 256; ++index) problem.values[index] /= 100;
  expect_like_reference(problem, kFixedPointTolerance / 2);
}

TEST_P(AttentionTest, IgnoresWhatAnEarlierSequenceLeftInABlock) {
  Problem problem = filled({TensorType::kF16, 256, 8, 9, 50, 0, 43});
  const Answer expected = attend(kernels(), problem);
  std::fill(problem.keys.begin() + 43 * 256, problem.keys.end(), 900.0F);
  std::fill(problem.values.begin() + 43 * 256, problem.values.end(), 900.0F);
  EXPECT_EQ(attend(kernels(), problem).outputs, expected.outputs);
}

TEST_P(AttentionTest, LatentAttentionTakesItsValuesFromItsKeys) {
  for (const TensorType type : kCacheTypes) {
    for (const auto& [heads, tokens, window] : {std::tuple{20, 1, 0}, {3, 2, 0}, {5, 9, 7}}) {
      SCOPED_TRACE(fmt::format("{}, {} heads", type_name(type), heads));
      Problem problem = filled({type, 576, heads, tokens, 70, 0, 70, window});
      problem.values = problem.keys;
      problem.pages = {1, 0};
      const std::vector<float> whole = attend(kReferenceKernels, problem).outputs;
      std::vector<float> expected;
      for (auto row = whole.begin(); row != whole.end(); row += 576) {
        expected.insert(expected.end(), row, row + 512);
      }
      problem.latent_size = 512;
      std::ranges::fill(problem.values, NAN);
      EXPECT_LT(relative_error(attend(kernels(), problem).outputs, expected), kFixedPointTolerance);
    }
    const AttentionKernels& ordinary = *kernels().attention(type);
    EXPECT_EQ(2 * ordinary.latent->block_bytes(576), ordinary.block_bytes(576));
  }
}

// Without the rotation, the outlier would leave the rest of its group a single level, which gives
// an error of 0.5.
TEST_P(AttentionTest, AFourBitCacheSurvivesAnOutlierInItsKeys) {
  Problem problem = filled({TensorType::kF16, 128, 4, 8, 100});
  for (size_t index = 5; index < problem.keys.size(); index += 128) problem.keys[index] = 30;
  for (float& query : problem.queries) query /= 4;
  const std::vector<float> exact = attend(kReferenceKernels, problem).outputs;
  problem.cache_type = TensorType::kQ4_0;
  EXPECT_LT(relative_error(attend(kernels(), problem).outputs, exact), 0.22);
}

DYNO_ON_EVERY_SET(AttentionTest);

TEST(BlockCacheTest, RefusesHeadsThatItsKernelsCannotHold) {
  const auto bytes_of = [](int head_size, TensorType type, int latent_size) {
    return cpu::BlockCache({1, head_size, 64, type, latent_size}, kReferenceKernels).bytes();
  };
  EXPECT_EQ(bytes_of(576, TensorType::kF16, 512), 64 * 576 * 2);
  EXPECT_EQ(bytes_of(96, TensorType::kQ4_0, 0), 2 * 64 * 3 * 18);
  EXPECT_THROW(bytes_of(80, TensorType::kQ4_0, 0), Unavailable);
  EXPECT_THROW(bytes_of(512, TensorType::kF16, 576), Unavailable);
  EXPECT_THROW(bytes_of(576, TensorType::kF16, 500), Unavailable);
  EXPECT_THROW(bytes_of(544, TensorType::kF16, 512), Unavailable);
}

TEST(HadamardTest, GivesSylvestersMatrixOnEachSpan) {
  for (const unsigned column : {0U, 3U, 77U}) {
    std::vector<float> values(512);
    values[256 + column] = 16;
    hadamard_transform(values.data(), 512, 256, values.data());
    for (unsigned row = 0; row < 256; ++row) {
      ASSERT_EQ(values[row], 0);
      ASSERT_EQ(values[256 + row], std::popcount(row & column) % 2 == 0 ? 1 : -1);
    }
  }
}

}  // namespace
}  // namespace dyno::test
