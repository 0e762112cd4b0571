#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "compute/engine/cpu/cpu_device.h"
#include "compute/ops/routing.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using testing::FloatNear;

TEST(RoutingTest, GivesKnownAnswers) {
  // The sigmoids of these are 0.5, 0.75, 0.25 and 0.75.
  const std::vector<float> logits{0, std::log(3.0F), -std::log(3.0F), std::log(3.0F)};
  std::vector<int> experts(2);
  std::vector<float> weights(2);
  const auto expect = [&](const Routing& routing, int first, float first_weight, int second,
                          float second_weight) {
    cpu::route_token(logits, routing, experts, weights);
    EXPECT_THAT(experts, ElementsAre(first, second));
    EXPECT_THAT(weights,
                ElementsAre(FloatNear(first_weight, 1e-6F), FloatNear(second_weight, 1e-6F)));
  };
  expect({}, 1, 0.5F, 3, 0.5F);
  expect({RouterScoring::kSigmoid, nullptr, false}, 1, 0.75F, 3, 0.75F);
  const std::vector<float> biases{0, 0, 0.6F, -0.1F};
  expect({RouterScoring::kSigmoid, biases.data(), false}, 2, 0.25F, 1, 0.75F);
  expect({RouterScoring::kSigmoid, biases.data(), true, 2}, 2, 0.5F, 1, 1.5F);
}

TEST(RoutingTest, ChoosesRealExpertsEvenFromNotANumber) {
  std::vector<int> experts(3, -1);
  std::vector<float> weights(3);
  cpu::route_token(std::vector<float>(5, NAN), {}, experts, weights);
  EXPECT_THAT(experts, testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(5))));
}

class FeedForwardTest : public KernelTest {
 protected:
  static constexpr int kSize = 48;
  static constexpr int kExperts = 7;
  static constexpr int kActive = 3;

  Linear random_linear(int columns, int rows, int experts = 1) {
    std::vector<float> values = random_floats(int64_t{columns} * rows * experts, random, 0.3F);
    const Matrix* matrix =
        device->upload({.name = "random",
                        .shape = {columns, rows, experts, 1},
                        .memory = reinterpret_cast<const uint8_t*>(values.data())},
                       nullptr);
    stored[matrix] = std::move(values);
    return {matrix};
  }

  std::vector<float> multiply(const Linear& linear, std::span<const float> input, int expert = 0) {
    const auto [rows, columns] = *linear.matrix;
    std::vector<float> output(static_cast<size_t>(rows));
    for (int64_t row = 0; row < rows; ++row) {
      const float* weights = &stored[linear.matrix][(int64_t{expert} * rows + row) * columns];
      output[row] =
          static_cast<float>(std::inner_product(input.begin(), input.end(), weights, 0.0));
    }
    return output;
  }

  template <class Weights>
  void add_expert(const Weights& weights, int expert, float weight, std::span<const float> input,
                  float* sums) {
    std::vector<float> hidden = multiply(weights.gate, input, expert);
    kReferenceKernels.row.gate(hidden.data(), multiply(weights.up, input, expert).data(),
                               static_cast<int>(hidden.size()), GateActivation::kSilu);
    kReferenceKernels.row.add_scaled(sums, multiply(weights.down, hidden, expert).data(), weight,
                                     kSize);
  }

  // Adds one token's output to `sums`, under normalized sigmoid routing with biases.
  void add_expected(const FeedForward& weights, std::span<const float> input, float* sums) {
    const auto sigmoid = [](float logit) { return 1 / (1 + std::exp(-logit)); };
    const std::vector<float> logits = multiply(weights.router, input);
    const auto rank = [&](int expert) {
      return sigmoid(logits[expert]) + weights.routing.selection_biases[expert];
    };
    std::vector<int> order(kExperts);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](int left, int right) { return rank(left) > rank(right); });
    order.resize(kActive);
    float total = 0;
    for (const int expert : order) total += sigmoid(logits[expert]);
    for (const int expert : order) {
      add_expert(weights, expert, weights.routing.scale * sigmoid(logits[expert]) / total, input,
                 sums);
    }
    const Linear& router = weights.shared.router;
    add_expert(weights.shared, 0,
               router.matrix == nullptr ? 1 : sigmoid(multiply(router, input)[0]), input, sums);
  }

  std::unique_ptr<Device> device = make_cpu_device(kernels(), 3, {});
  std::map<const Matrix*, std::vector<float>> stored;
};

TEST_P(FeedForwardTest, SigmoidRoutingAndASharedExpertMatchTheFormula) {
  const std::vector<float> biases = random_floats(kExperts, random, 0.5F);
  FeedForward weights{
      .gate = random_linear(kSize, 40, kExperts),
      .up = random_linear(kSize, 40, kExperts),
      .down = random_linear(40, kSize, kExperts),
      .router = random_linear(kSize, kExperts),
      .active_experts = kActive,
      .routing = {RouterScoring::kSigmoid, biases.data(), true, 2.5F},
      .shared = {random_linear(kSize, 72), random_linear(kSize, 72), random_linear(72, kSize)}};
  for (const Linear& shared_router : {Linear{}, random_linear(kSize, 1)}) {
    weights.shared.router = shared_router;
    for (const int tokens : {1, 21}) {
      std::vector<float> values = random_floats(int64_t{tokens} * kSize, random);
      std::vector<float> expected = values;
      for (size_t first = 0; first < values.size(); first += kSize) {
        add_expected(weights, std::span(values).subspan(first, kSize), &expected[first]);
      }
      device->feed_forward({values.data(), tokens}, weights, {values.data(), true}, {});
      EXPECT_LT(relative_error(values, expected), 1e-5) << tokens << " tokens";
    }
  }
  EXPECT_THAT(failure_of<Unavailable>([&] { require_plain_experts(weights); }),
              HasSubstr("sigmoid routing"));
  weights.routing = {};
  EXPECT_THAT(failure_of<Unavailable>([&] { require_plain_experts(weights); }),
              HasSubstr("shared experts"));
}

DYNO_ON_EVERY_SET(FeedForwardTest);

}  // namespace
}  // namespace dyno::test
