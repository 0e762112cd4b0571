// Matrix products, with or without a low-rank update, and routed experts. Each includes rounding
// its input for the kernel, as a forward pass must.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/page_buffer.h"
#include "model/random_weights.h"
#include "runtime/cases/device_case.h"

namespace dyno {
namespace {

// Rounding an input to 8 bits costs about 0.4%.
double tolerance_for(TensorType type) {
  return is_quantized(type) ? 1e-2 : 1e-4;
}

// Random weights as a file would store them.
class StoredMatrix {
 public:
  StoredMatrix(TensorType type, int columns, int rows, int experts, Random& random)
      : memory_(stored_bytes(type, int64_t{columns} * rows * experts)),
        tensor_{.name = "weights",
                .type = type,
                .shape = {columns, rows, experts, 1},
                .bytes = memory_.size(),
                .memory = memory_.bytes()} {
    // Copying is far faster than drawing. With a prime period, no slip of whole tiles goes unseen.
    constexpr int64_t kDistinctRows = 251;
    const int64_t drawn = columns * std::min(kDistinctRows, int64_t{rows} * experts);
    fill_random_weights(type, drawn, 1 / std::sqrt(static_cast<float>(columns)), random,
                        memory_.bytes());
    const int64_t period = stored_bytes(type, drawn);
    for (int64_t first = period; first < memory_.size(); first += period) {
      std::memcpy(memory_.bytes() + first, memory_.bytes(),
                  std::min(period, memory_.size() - first));
    }
  }

  const Tensor& tensor() const { return tensor_; }

 private:
  PageBuffer memory_;
  Tensor tensor_;
};

class ProductCase final : public DeviceCase {
 public:
  explicit ProductCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(setting.device),
        weights_(shape_.type, shape_.columns, shape_.rows, 1, random_),
        inputs_(random_values(int64_t{shape_.tokens} * shape_.columns, random_)),
        input_{copy_to(device_, inputs_), shape_.tokens},
        outputs_(device_.allocate(int64_t{shape_.tokens} * shape_.rows)) {
    // As large as the base product, so that the check would miss neither.
    update_ = {shape_.rank, 3 / std::sqrt(std::max(1.0F, 1.0F * shape_.rank * shape_.columns)),
               random_values(int64_t{shape_.rank} * shape_.columns, random_),
               random_values(int64_t{shape_.rank} * shape_.rows, random_)};
    for (int64_t copy = setting.copies(weights_.tensor().bytes); copy > 0; --copy) {
      matrices_.push_back(upload(device_, shape_.rows));
    }
  }

  void run() override {
    const Projection projection[] = {{matrices_[calls_++ % matrices_.size()], nullptr, outputs_}};
    device_.project(input_, projection);
  }

  // Every row for a few tokens, and every token for a few rows.
  void check(Device& reference) override {
    check_part(reference, shape_.rows, tokens_to_check(shape_.tokens));
    std::vector<int> all_tokens(static_cast<size_t>(shape_.tokens));
    std::iota(all_tokens.begin(), all_tokens.end(), 0);
    if (shape_.tokens > 4) check_part(reference, std::min(shape_.rows, 8), all_tokens);
  }

 private:
  const Matrix* upload(Device& device, int rows) const {
    Tensor first_rows = weights_.tensor();
    first_rows.shape[1] = rows;
    return device.upload(first_rows, shape_.rank > 0 ? &update_ : nullptr);
  }

  void check_part(Device& reference, int rows, const std::vector<int>& tokens) {
    std::vector<float> inputs;
    std::vector<float> actual(tokens.size() * rows);
    for (size_t index = 0; index < tokens.size(); ++index) {
      const float* input = &inputs_[int64_t{tokens[index]} * shape_.columns];
      inputs.insert(inputs.end(), input, input + shape_.columns);
      device_.read(outputs_ + int64_t{tokens[index]} * shape_.rows,
                   std::span(actual).subspan(index * rows, rows));
    }
    const Projection projection[] = {
        {upload(reference, rows), nullptr, reference.allocate(std::ssize(actual))}};
    reference.project({copy_to(reference, inputs), static_cast<int>(tokens.size())}, projection);
    require_agreement(actual, copy_from(reference, projection[0].output, std::ssize(actual)),
                      tolerance_for(shape_.type));
  }

  KernelCase shape_;
  Device& device_;
  Random random_{1};
  StoredMatrix weights_;
  LowRankUpdate update_;
  std::vector<float> inputs_;
  Input input_;
  float* outputs_;
  std::vector<const Matrix*> matrices_;
  size_t calls_ = 0;
};

// The router reads each expert's score straight from an input column, and the inputs make tokens
// take the experts in turn. So the work is known exactly, and no expert is used again before all
// the others have been.
class ExpertsCase final : public DeviceCase {
 public:
  explicit ExpertsCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(setting.device),
        batches_(
            divide_up<int64_t>(shape_.experts, int64_t{shape_.tokens} * shape_.active_experts)),
        batch_values_(int64_t{shape_.tokens} * shape_.columns),
        gate_(shape_.type, shape_.columns, shape_.rows, shape_.experts, random_),
        up_(shape_.type, shape_.columns, shape_.rows, shape_.experts, random_),
        down_(shape_.type, shape_.rows, shape_.columns, shape_.experts, random_),
        router_(static_cast<size_t>(shape_.experts) * shape_.columns),
        inputs_(random_values(batches_ * batch_values_, random_)),
        sums_(copy_to(device_, std::vector<float>(static_cast<size_t>(batch_values_)))) {
    for (int64_t expert = 0; expert < shape_.experts; ++expert) {
      router_[expert * shape_.columns + expert] = 1;
    }
    for (int64_t turn = 0; turn < batches_ * shape_.tokens * shape_.active_experts; ++turn) {
      float& score = inputs_[turn / shape_.active_experts * shape_.columns + turn % shape_.experts];
      score = 1.25F + score / 5;
    }
    device_inputs_ = copy_to(device_, inputs_);
    for (int64_t copy = setting.copies(3 * gate_.tensor().bytes); copy > 0; --copy) {
      layers_.push_back(upload(device_));
    }
  }

  void run() override {
    device_.feed_forward({device_inputs_ + calls_ % batches_ * batch_values_, shape_.tokens},
                         layers_[calls_ / batches_ % std::ssize(layers_)], sums_);
    ++calls_;
  }

  void check(Device& reference) override {
    const FeedForward layer = upload(reference);
    const auto width = static_cast<size_t>(shape_.columns);
    for (const int token : tokens_to_check(shape_.tokens)) {
      float* sums = copy_to(reference, std::vector<float>(width));
      reference.feed_forward(
          {copy_to(reference, std::span(inputs_).subspan(token * width, width)), 1}, layer, sums);
      // Three products, and the peaks of a gated activation make its rounding coarser.
      require_agreement(copy_from(device_, sums_ + token * width, shape_.columns),
                        copy_from(reference, sums, shape_.columns), 4 * tolerance_for(shape_.type));
    }
  }

 private:
  FeedForward upload(Device& device) const {
    const Tensor router{.name = "router",
                        .shape = {shape_.columns, shape_.experts, 1, 1},
                        .memory = reinterpret_cast<const uint8_t*>(router_.data())};
    return {.gate = device.upload(gate_.tensor(), nullptr),
            .up = device.upload(up_.tensor(), nullptr),
            .down = device.upload(down_.tensor(), nullptr),
            .router = device.upload(router, nullptr),
            .active_experts = shape_.active_experts};
  }

  KernelCase shape_;
  Device& device_;
  int64_t batches_;  // Of inputs, to reach every expert.
  int64_t batch_values_;
  Random random_{1};
  StoredMatrix gate_;
  StoredMatrix up_;
  StoredMatrix down_;
  std::vector<float> router_;
  std::vector<float> inputs_;
  float* sums_;
  const float* device_inputs_ = nullptr;
  std::vector<FeedForward> layers_;
  int64_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_product_case(const CaseSetting& setting) {
  return std::make_unique<ProductCase>(setting);
}

std::unique_ptr<DeviceCase> make_experts_case(const CaseSetting& setting) {
  return std::make_unique<ExpertsCase>(setting);
}

}  // namespace dyno
