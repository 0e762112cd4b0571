// Benchmarks a mixture-of-experts layer. The router reads each expert's score straight from one
// input column, so the inputs decide the routes. Tokens take the experts round-robin: the work is
// then known exactly, and no expert is reused before all the others have been used. In a tuner's
// trial they take them at random, as real tokens do.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>

#include "base/arithmetic.h"
#include "compute/engine/cases/stored_matrix.h"

namespace dyno {
namespace {

// This is DeepSeek-V3's factor on the weights of sigmoid routing.
constexpr float kSigmoidRoutingScale = 2.5F;
// Selection biases are this large, which is too little to change a route.
constexpr float kSelectionBiasBound = 1e-3F;

// The three matrices of some experts.
class StoredExperts {
 public:
  StoredExperts(const CaseSetting& setting, int rows, int experts, Random& random)
      : rows_(rows),
        columns_(setting.shape.columns),
        activation_(setting.shape.activation),
        gate_(setting, columns_, rows, experts, random),
        up_(setting, columns_, rows, experts, random),
        down_(setting, rows, columns_, experts, random) {}

  int64_t copy_bytes() const { return 2 * gate_.copy_bytes() + down_.copy_bytes(); }

  std::vector<FeedForward> upload(Device& device, int64_t count) {
    const std::vector<const Matrix*> gates = gate_.upload(device, count);
    const std::vector<const Matrix*> ups = up_.upload(device, count);
    const std::vector<const Matrix*> downs = down_.upload(device, count);
    std::vector<FeedForward> copies(gates.size());
    for (int64_t copy = 0; copy < count; ++copy) {
      copies[copy] = {{gates[copy]}, {ups[copy]}, {downs[copy]}, activation_};
    }
    return copies;
  }

  // sums += weight * expert(input)
  void add_reference(int64_t expert, const float* input, float weight, float* sums) const {
    std::vector<float> hidden = gate_.reference_matmul(expert * rows_, rows_, {input});
    kReferenceKernels.row.gate(hidden.data(),
                               up_.reference_matmul(expert * rows_, rows_, {input}).data(), rows_,
                               activation_);
    kReferenceKernels.row.add_scaled(
        sums, down_.reference_matmul(expert * columns_, columns_, {hidden.data()}).data(), weight,
        columns_);
  }

 private:
  int rows_;
  int columns_;
  GateActivation activation_;
  StoredMatrix gate_;
  StoredMatrix up_;
  StoredMatrix down_;
};

class ExpertsCase final : public DeviceCase {
 public:
  explicit ExpertsCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        batches_(setting.is_trial ? 1
                                  : divide_up<int64_t>(shape_.experts, int64_t{shape_.tokens} *
                                                                           shape_.active_experts)),
        batch_values_(int64_t{shape_.tokens} * shape_.columns),
        routed_(setting, shape_.rows, shape_.experts, random_),
        router_(static_cast<size_t>(shape_.experts) * shape_.columns),
        inputs_(random_values(batches_ * batch_values_, random_)),
        sums_(copy_to(device_, std::vector<float>(static_cast<size_t>(batch_values_)))) {
    for (int64_t expert = 0; expert < shape_.experts; ++expert) {
      router_[expert * shape_.columns + expert] = 1;
    }
    choose_routes(setting.is_trial);
    device_inputs_ = copy_to(device_, inputs_);
    if (shape_.shared_rows > 0) shared_.emplace(setting, shape_.shared_rows, 1, random_);
    upload(setting);
  }

  void run() override {
    device_.feed_forward({device_inputs_ + calls_ % batches_ * batch_values_, shape_.tokens},
                         calls_weights_[calls_ % distinct_calls()], {sums_, true}, {plan});
    ++calls_;
  }

  int64_t distinct_calls() const override { return std::ssize(calls_weights_); }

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
    const auto score = [&](int expert) {
      return is_sigmoid() ? 1 / (1 + std::exp(-input[expert])) : std::exp(input[expert]);
    };
    float total = 0;
    for (const int expert : route) total += score(expert);
    const float scale = is_sigmoid() ? kSigmoidRoutingScale : 1;
    std::vector<float> sums(static_cast<size_t>(shape_.columns));
    for (const int expert : route) {
      routed_.add_reference(expert, input, scale * score(expert) / total, sums.data());
    }
    if (shared_) {
      const float weight = is_sigmoid() ? 1 : 1 / (1 + std::exp(-input[0]));
      shared_->add_reference(0, input, weight, sums.data());
    }
    return sums;
  }

  bool is_sigmoid() const { return shape_.scoring == KernelCase::Scoring::kSigmoid; }

  const Matrix* upload_router(int rows) const {
    return device_.upload({.name = "router",
                           .shape = {shape_.columns, rows, 1, 1},
                           .memory = reinterpret_cast<const uint8_t*>(router_.data())},
                          nullptr);
  }

  // Each call has a shared expert of its own, which would otherwise stay in the CPU's caches.
  void upload(const CaseSetting& setting) {
    const int64_t used_bytes = routed_.copy_bytes() / shape_.experts *
                                   std::ssize(std::set(routes_.begin(), routes_.end())) +
                               (shared_ ? batches_ * shared_->copy_bytes() : 0);
    Routing routing;
    if (is_sigmoid()) {
      routing = {RouterScoring::kSigmoid,
                 copy_to(device_, random_values(shape_.experts, random_, kSelectionBiasBound)),
                 /*normalizes=*/true, kSigmoidRoutingScale};
    }
    for (FeedForward layer : routed_.upload(device_, setting.copies(used_bytes))) {
      layer.router = {upload_router(shape_.experts)};
      layer.active_experts = shape_.active_experts;
      layer.routing = routing;
      calls_weights_.insert(calls_weights_.end(), static_cast<size_t>(batches_), layer);
    }
    if (!shared_) return;
    // As in Qwen, a shared expert beside a softmax has a router. As in GLM, one beside sigmoids has
    // none.
    const Linear router{is_sigmoid() ? nullptr : upload_router(1)};
    auto layer = calls_weights_.begin();
    for (const FeedForward& copy : shared_->upload(device_, distinct_calls())) {
      (layer++)->shared = {copy.gate, copy.up, copy.down, router};
    }
  }

  KernelCase shape_;
  Device& device_;
  int64_t batches_;  // This many batches of inputs are needed to reach every expert.
  int64_t batch_values_;
  Random random_{1};
  StoredExperts routed_;
  std::optional<StoredExperts> shared_;
  std::vector<float> router_;
  std::vector<float> inputs_;
  float* sums_;
  std::vector<int> routes_;  // [batch][token][active expert]
  const float* device_inputs_ = nullptr;
  std::vector<FeedForward> calls_weights_;          // [copy][batch]
  std::map<int64_t, std::vector<float>> expected_;  // The key is the token.
  int64_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_experts_case(const CaseSetting& setting) {
  return std::make_unique<ExpertsCase>(setting);
}

}  // namespace dyno
