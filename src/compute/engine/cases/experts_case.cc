// Benchmarks a mixture-of-experts layer. The router reads each expert's score straight from one
// input column, so the inputs decide the routes. Tokens take the experts round-robin: the work is
// then known exactly, and no expert is reused before all the others have been used. In a tuner's
// trial they take them at random, as real tokens do.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/arithmetic.h"
#include "compute/engine/cases/stored_matrix.h"

namespace dyno {
namespace {

GateActivation activation_named(const std::string& name) {
  if (name == "silu") return GateActivation::kSilu;
  return name == "gelu" ? GateActivation::kGeluTanh : GateActivation::kClampedSwiglu;
}

class ExpertsCase final : public DeviceCase {
 public:
  explicit ExpertsCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        batches_(setting.is_trial ? 1
                                  : divide_up<int64_t>(shape_.experts, int64_t{shape_.tokens} *
                                                                           shape_.active_experts)),
        batch_values_(int64_t{shape_.tokens} * shape_.columns),
        gate_(setting, shape_.columns, shape_.rows, random_),
        up_(setting, shape_.columns, shape_.rows, random_),
        down_(setting, shape_.rows, shape_.columns, random_),
        router_(static_cast<size_t>(shape_.experts) * shape_.columns),
        inputs_(random_values(batches_ * batch_values_, random_)),
        sums_(copy_to(device_, std::vector<float>(static_cast<size_t>(batch_values_)))) {
    for (int64_t expert = 0; expert < shape_.experts; ++expert) {
      router_[expert * shape_.columns + expert] = 1;
    }
    choose_routes(setting.is_trial);
    device_inputs_ = copy_to(device_, inputs_);
    const int64_t used_bytes = (2 * gate_.copy_bytes() + down_.copy_bytes()) / shape_.experts *
                               std::ssize(std::set(routes_.begin(), routes_.end()));
    for (int64_t copy = setting.copies(used_bytes); copy > 0; --copy) layers_.push_back(upload());
  }

  void run() override {
    device_.feed_forward({device_inputs_ + calls_ % batches_ * batch_values_, shape_.tokens},
                         layers_[calls_ / batches_ % std::ssize(layers_)], {sums_, true}, {plan});
    ++calls_;
  }

  int64_t distinct_calls() const override { return batches_ * std::ssize(layers_); }

  void restart() override {
    calls_ = round_up(calls_, batches_);
    clear(device_, sums_, batch_values_);
  }

  void check(const CaseAllowances& allowances) override {
    for (const int64_t token : tokens_to_check(shape_.tokens)) {
      if (!expected_.contains(token)) expected_[token] = reference_mixture(token);
      // The error of three matmuls adds up, and the peaks of a gated activation make its
      // quantization coarser.
      require_agreement(copy_from(device_, sums_ + token * shape_.columns, shape_.columns),
                        expected_[token], allowances.tolerance(4 * matmul_tolerance(shape_.type)));
    }
  }

 private:
  void choose_routes(bool at_random) {
    std::vector<int> deck(static_cast<size_t>(shape_.experts));
    std::iota(deck.begin(), deck.end(), 0);
    for (int64_t slot = 0; slot < batches_ * shape_.tokens * shape_.active_experts; ++slot) {
      const int64_t turn = slot % shape_.active_experts;
      if (at_random) std::swap(deck[turn], deck[turn + random_.below(shape_.experts - turn)]);
      routes_.push_back(deck[at_random ? turn : slot % shape_.experts]);
      float& score = inputs_[slot / shape_.active_experts * shape_.columns + routes_.back()];
      score = 1.25F + score / 5;
    }
  }

  std::vector<float> reference_mixture(int64_t token) const {
    const float* input = &inputs_[token * shape_.columns];
    const auto route =
        std::span(routes_).subspan(token * shape_.active_experts, shape_.active_experts);
    float total = 0;
    for (const int expert : route) total += std::exp(input[expert]);
    std::vector<float> sums(static_cast<size_t>(shape_.columns));
    for (const int64_t expert : route) {
      std::vector<float> hidden =
          gate_.reference_matmul(expert * shape_.rows, shape_.rows, {input});
      kReferenceKernels.row.gate(
          hidden.data(), up_.reference_matmul(expert * shape_.rows, shape_.rows, {input}).data(),
          shape_.rows, activation_named(shape_.activation));
      kReferenceKernels.row.add_scaled(
          sums.data(),
          down_.reference_matmul(expert * shape_.columns, shape_.columns, {hidden.data()}).data(),
          std::exp(input[expert]) / total, shape_.columns);
    }
    return sums;
  }

  FeedForward upload() const {
    const Tensor router{.name = "router",
                        .shape = {shape_.columns, shape_.experts, 1, 1},
                        .memory = reinterpret_cast<const uint8_t*>(router_.data())};
    return {.gate = {device_.upload(gate_.tensor(), nullptr)},
            .up = {device_.upload(up_.tensor(), nullptr)},
            .down = {device_.upload(down_.tensor(), nullptr)},
            .activation = activation_named(shape_.activation),
            .router = {device_.upload(router, nullptr)},
            .active_experts = shape_.active_experts};
  }

  KernelCase shape_;
  Device& device_;
  int64_t batches_;  // This many batches of inputs are needed to reach every expert.
  int64_t batch_values_;
  Random random_{1};
  StoredMatrix gate_;
  StoredMatrix up_;
  StoredMatrix down_;
  std::vector<float> router_;
  std::vector<float> inputs_;
  float* sums_;
  std::vector<int> routes_;  // [batch][token][active expert]
  const float* device_inputs_ = nullptr;
  std::vector<FeedForward> layers_;
  std::map<int64_t, std::vector<float>> expected_;  // The key is the token.
  int64_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_experts_case(const CaseSetting& setting) {
  return std::make_unique<ExpertsCase>(setting);
}

}  // namespace dyno
