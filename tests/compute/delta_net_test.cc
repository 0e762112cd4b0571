#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/ops/delta_net_scheduler.h"
#include "serial_team.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using testing::FloatNear;
using DeltaNetTest = KernelTest;

constexpr double kDeltaTolerance = 2e-5;

cpu::CpuPlan delta_plan(int chunk_tokens, int head_parts) {
  cpu::CpuPlan plan;
  plan.chunk_tokens = chunk_tokens;
  plan.min_chunked_tokens = 0;
  plan.head_parts = head_parts;
  return plan;
}

// A layer with random weights, and random inputs for some tokens.
struct DeltaLayer {
  DeltaLayer(const DeltaNetShape& sizes, int64_t tokens, Random& random)
      : shape(sizes),
        convolution(random_floats(shape.taps * shape.channels(), random)),
        biases(random_floats(shape.decay_width(), random)),
        rates(random_floats(shape.value_heads, random, 0.1F)),
        norm(random_floats(shape.value_size, random)),
        inputs(random_floats(tokens * shape.channels(), random, 2)),
        decays(random_floats(tokens * shape.decay_width(), random, 3)),
        strengths(random_floats(tokens * shape.value_heads, random, 3)),
        gates(random_floats(tokens * shape.value_width(), random, 3)) {
    for (float& rate : rates) rate = -std::abs(rate);
  }

  // A first run must ignore what its state holds.
  std::vector<float> unused_state() const {
    std::vector<float> state(static_cast<size_t>(shape.state_floats()), NAN);
    return state;
  }

  // Runs the tokens from row `first` on, and returns their outputs.
  std::vector<float> run(const KernelSet& kernels, const std::vector<RecurrentRun>& runs,
                         const cpu::CpuPlan& plan, int64_t first = 0, int threads = 3) const {
    int64_t tokens = 0;
    for (const RecurrentRun& one : runs) tokens += one.tokens;
    std::vector<float> outputs(static_cast<size_t>(tokens * shape.value_width()), NAN);
    const auto rows = [&](const std::vector<float>& values, int64_t width) {
      return TokenRows<const float>{values.data(), width}.from(first);
    };
    cpu::Workers workers(kernels, threads, {}, run_in_turn);
    cpu::DeltaNetScheduler(workers).run(
        {.shape = shape,
         .weights = {convolution.data(), biases.data(), rates.data(), {norm.data(), 1e-6F}, 1e-6F},
         .inputs = rows(inputs, shape.channels()),
         .decay_inputs = rows(decays, shape.decay_width()),
         .strength_inputs = rows(strengths, shape.value_heads),
         .gates = rows(gates, shape.value_width()),
         .outputs = {outputs.data(), shape.value_width()},
         .sequences = runs},
        plan);
    return outputs;
  }

  DeltaNetShape shape;
  std::vector<float> convolution;
  std::vector<float> biases;
  std::vector<float> rates;
  std::vector<float> norm;
  std::vector<float> inputs;
  std::vector<float> decays;
  std::vector<float> strengths;
  std::vector<float> gates;
};

// The formulas of delta_net_step.h in double precision, with none of the product's code.
class DeltaFormulas {
 public:
  explicit DeltaFormulas(const DeltaLayer& layer) : layer_(layer), shape_(layer.shape) {}

  std::vector<float> outputs(int tokens) const {
    std::vector<float> all(static_cast<size_t>(tokens * shape_.value_width()));
    for (int64_t head = 0; head < shape_.value_heads; ++head) {
      std::vector<Vector> state(shape_.value_size, Vector(shape_.key_size));
      for (int64_t token = 0; token < tokens; ++token) {
        const Vector read = advance(head, token, state);
        const double root = std::sqrt(dot(read, read) / shape_.value_size + 1e-6);
        const int64_t first = token * shape_.value_width() + head * shape_.value_size;
        for (int value = 0; value < shape_.value_size; ++value) {
          all[first + value] = static_cast<float>(read[value] / root * layer_.norm[value] *
                                                  silu(layer_.gates[first + value]));
        }
      }
    }
    return all;
  }

 private:
  using Vector = std::vector<double>;

  static double silu(double value) { return value / (1 + std::exp(-value)); }
  static double dot(const Vector& left, const Vector& right) {
    return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
  }

  Vector convolved(int64_t token, int64_t first, int size) const {
    Vector sums(static_cast<size_t>(size));
    for (int64_t back = 0; back < shape_.taps && back <= token; ++back) {
      for (int index = 0; index < size; ++index) {
        sums[index] +=
            layer_.inputs[(token - back) * shape_.channels() + first + index] *
            layer_.convolution[(shape_.taps - 1 - back) * shape_.channels() + first + index];
      }
    }
    std::transform(sums.begin(), sums.end(), sums.begin(), silu);
    return sums;
  }

  Vector unit(int64_t token, int64_t first) const {
    Vector values = convolved(token, first, shape_.key_size);
    const double length = std::sqrt(dot(values, values) + 1e-6);
    for (double& value : values) value /= length;
    return values;
  }

  Vector advance(int64_t head, int64_t token, std::vector<Vector>& state) const {
    const int64_t first = head % shape_.key_heads * shape_.key_size;
    const Vector query = unit(token, first);
    const Vector key = unit(token, shape_.key_width() + first);
    Vector values =
        convolved(token, 2 * shape_.key_width() + head * shape_.value_size, shape_.value_size);
    const double strength =
        1 / (1 + std::exp(-layer_.strengths[token * shape_.value_heads + head]));
    for (int channel = 0; channel < shape_.key_size; ++channel) {
      const int64_t decay = shape_.has_channel_decay ? head * shape_.key_size + channel : head;
      const double input = layer_.decays[token * shape_.decay_width() + decay];
      const double factor =
          std::pow(1 + std::exp(input + layer_.biases[decay]), layer_.rates[head]);
      for (Vector& row : state) row[channel] *= factor;
    }
    for (int value = 0; value < shape_.value_size; ++value) {
      Vector& row = state[value];
      const double delta = strength * (values[value] - dot(row, key));
      for (int channel = 0; channel < shape_.key_size; ++channel) {
        row[channel] += delta * key[channel];
      }
      values[value] = dot(row, query) / std::sqrt(shape_.key_size);
    }
    return values;
  }

  const DeltaLayer& layer_;
  const DeltaNetShape& shape_;
};

void expect_formulas(const KernelSet& kernels, const DeltaLayer& layer, int tokens,
                     const std::vector<cpu::CpuPlan>& plans) {
  const std::vector<float> expected = DeltaFormulas(layer).outputs(tokens);
  for (const cpu::CpuPlan& plan : plans) {
    std::vector<float> state = layer.unused_state();
    EXPECT_LT(relative_error(layer.run(kernels, {{tokens, state.data(), true}}, plan), expected),
              kDeltaTolerance)
        << tokens << " tokens, chunks of " << plan.chunk_tokens << ", " << plan.head_parts
        << " parts";
  }
}

TEST_P(DeltaNetTest, GivesKnownAnswers) {
  const RecurrentKernels& own = kernels().recurrent;
  std::vector<float> values(16);
  values[0] = 3;
  values[15] = -4;
  own.l2_norm(values.data(), 16, 75);
  EXPECT_THAT(values[15], FloatNear(-0.4F, 1e-6F));

  values = {-1, 0, 200, -200, -10};
  const std::vector<float> ones(16, 1);
  own.log_decays(values.data(), ones.data(), -2, 5, values.data());
  EXPECT_THAT(values, ElementsAre(FloatNear(-1.3862944F, 1e-6F), FloatNear(-2.6265234F, 1e-6F),
                                  -402, FloatNear(0, 1e-30F), FloatNear(-2.468044e-4F, 1e-9F)));

  values.assign(16, -3);
  own.gated_norm(values.data(), ones.data(), ones.data(), 16, 27, values.data());
  EXPECT_THAT(values, testing::Each(FloatNear(-0.5F * 0.7310586F, 1e-6F)));

  EXPECT_THAT(by_tap(std::vector<float>{1, 2, 3, 4, 5, 6}, 3), ElementsAre(1, 4, 2, 5, 3, 6));
}

TEST_P(DeltaNetTest, FollowsTheFormulasForRaggedSizesUnderEveryPlan) {
  for (const DeltaNetShape& shape :
       {DeltaNetShape{2, 6, 16, 48, 4, false}, {1, 2, 48, 16, 1, true}, {2, 2, 32, 32, 8, true}}) {
    for (const int tokens : {1, 3, 5, 31, 71}) {
      expect_formulas(kernels(), DeltaLayer(shape, tokens, random), tokens,
                      {delta_plan(0, 0), delta_plan(4, 1), delta_plan(12, 2), delta_plan(20, 8),
                       delta_plan(kMaxDeltaChunk, 0), cpu::CpuPlan{}});
    }
  }
}

// One token's decay reaches exp(-3000), so any form that divides by a cumulative decay overflows.
TEST_P(DeltaNetTest, SurvivesStrongDecaysBesideWeakOnes) {
  for (const bool has_channel_decay : {false, true}) {
    DeltaLayer layer({1, 3, 32, 16, 4, has_channel_decay}, 70, random);
    layer.rates = {-100, -3, -1e-4F};
    for (float& input : layer.decays) input *= 10;
    expect_formulas(kernels(), layer, 70, {delta_plan(0, 0), delta_plan(16, 0), delta_plan(32, 1)});
  }
}

// Equal keys at full strength are the hardest case for a chunk's triangular system.
TEST_P(DeltaNetTest, SurvivesRepeatedKeysWithoutDecay) {
  DeltaLayer layer({1, 1, 16, 16, 4, false}, 64, random);
  layer.rates = {0};
  std::fill(layer.strengths.begin(), layer.strengths.end(), 20.0F);
  for (int64_t token = 1; token < 64; ++token) {
    std::copy_n(layer.inputs.begin(), 32, layer.inputs.begin() + token * layer.shape.channels());
  }
  expect_formulas(kernels(), layer, 64, {delta_plan(kMaxDeltaChunk, 0)});
}

TEST_P(DeltaNetTest, SplitStepsEqualOneStep) {
  const DeltaLayer layer({2, 4, 32, 32, 4, false}, 60, random);
  std::vector<float> whole_state = layer.unused_state();
  const std::vector<float> whole = layer.run(kernels(), {{60, whole_state.data(), true}}, {});
  for (const int parts : {0, 1, 2}) {
    std::vector<float> state = layer.unused_state();
    std::vector<float> pieces;
    int first = 0;
    for (const int tokens : {2, 1, 1, 37, 3, 16}) {
      const std::vector<float> piece =
          layer.run(kernels(), {{tokens, state.data(), first == 0}}, delta_plan(8, parts), first);
      pieces.insert(pieces.end(), piece.begin(), piece.end());
      first += tokens;
    }
    EXPECT_LT(relative_error(pieces, whole), kDeltaTolerance);
    EXPECT_LT(relative_error(state, whole_state), kDeltaTolerance);
  }
}

TEST_P(DeltaNetTest, SequencesOfOneStepStayApart) {
  const DeltaLayer layer({2, 4, 16, 32, 4, true}, 57, random);
  const std::vector<float> earlier = random_floats(layer.shape.state_floats(), random);
  for (const int threads : {1, 8, 64}) {
    std::vector<std::vector<float>> together(3, earlier);
    const std::vector<RecurrentRun> runs{
        {1, together[0].data()}, {50, together[1].data(), true}, {6, together[2].data()}};
    const std::vector<float> outputs = layer.run(kernels(), runs, {}, 0, threads);
    int64_t first = 0;
    for (const RecurrentRun& run : runs) {
      std::vector<float> state = earlier;
      const std::vector<float> alone =
          layer.run(kReferenceKernels, {{run.tokens, state.data(), run.is_first}}, {}, first, 1);
      EXPECT_LT(
          relative_error(
              std::span(outputs).subspan(first * layer.shape.value_width(), alone.size()), alone),
          kDeltaTolerance);
      EXPECT_LT(relative_error({run.state, state.size()}, state), kDeltaTolerance);
      first += run.tokens;
    }
  }
}

DYNO_ON_EVERY_SET(DeltaNetTest);

TEST(DeltaNetScheduler, SplitsHeadsOnlyWhenThreadsWouldIdle) {
  const DeltaNetShape shape{16, 32, 128, 128, 4};
  for (const int threads : {1, 2, 8, 16}) EXPECT_EQ(cpu::default_head_parts(shape, 1, threads), 0);
  EXPECT_EQ(cpu::default_head_parts(shape, 1, 12), 1);
  EXPECT_EQ(cpu::default_head_parts(shape, 1, 32), 1);
  EXPECT_EQ(cpu::default_head_parts(shape, 1, 64), 2);
  EXPECT_EQ(cpu::default_head_parts(shape, 4, 64), 0);
}

}  // namespace
}  // namespace dyno::test
