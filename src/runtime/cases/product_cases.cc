// Matrix products, with or without a low-rank update, and routed experts. Each includes rounding
// its input for the kernel, as a forward pass must.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/page_buffer.h"
#include "model/quantize.h"
#include "model/random_weights.h"
#include "runtime/cases/device_case.h"

namespace dyno {
namespace {

// Rounding an input to 8 bits costs about 0.4%.
double tolerance_for(TensorType type) {
  return is_quantized(type) ? 1e-2 : 1e-4;
}

double plain_dot(const float* left, const float* right, int64_t count) {
  return std::inner_product(left, left + count, right, 0.0);
}

// Random weights as a file would store them.
class StoredMatrix {
 public:
  StoredMatrix(const CaseSetting& setting, int columns, int rows, Random& random)
      : decode_(is_weight_type(setting.shape.type) ? dequantize
                                                   : setting.allowances.decode_other_type),
        memory_(stored_bytes(setting.shape.type, int64_t{columns} * rows * setting.shape.experts)),
        tensor_{.name = "weights",
                .type = setting.shape.type,
                .shape = {columns, rows, setting.shape.experts, 1},
                .bytes = memory_.size(),
                .memory = memory_.bytes()} {
    const TensorType type = tensor_.type;
    if (decode_ == nullptr) throw Unavailable("our engine has no kernel for this weight type");
    // Copying is far faster than drawing, above all where that is a search for the best codes. With
    // a prime period, no slip of whole tiles goes unseen.
    const int64_t drawn_rows =
        std::min<int64_t>(is_weight_type(type) ? 251 : 13, tensor_.weights() / columns);
    if (is_weight_type(type)) {
      fill_random_weights(type, columns * drawn_rows, 1 / std::sqrt(static_cast<float>(columns)),
                          random, memory_.bytes());
    } else {
      setting.allowances.draw_other_type(type, columns, drawn_rows, random, memory_.bytes());
    }
    const int64_t period = stored_bytes(type, columns * drawn_rows);
    for (int64_t first = period; first < memory_.size(); first += period) {
      std::memcpy(memory_.bytes() + first, memory_.bytes(),
                  std::min(period, memory_.size() - first));
    }
  }

  const Tensor& tensor() const { return tensor_; }

  // What a copy takes at the least, with its rows padded to whole tiles.
  int64_t copy_bytes() const {
    return tensor_.bytes / tensor_.shape[1] * round_up<int64_t>(tensor_.shape[1], kTileRows);
  }

  // [input][row], for `rows` rows from `first_row` on.
  std::vector<float> plain_product(int64_t first_row, int rows,
                                   const std::vector<const float*>& inputs) const {
    std::vector<float> weights(static_cast<size_t>(tensor_.shape[0]));
    std::vector<float> outputs(inputs.size() * rows);
    for (int row = 0; row < rows; ++row) {
      decode_(tensor_.type,
              memory_.bytes() + stored_bytes(tensor_.type, (first_row + row) * tensor_.shape[0]),
              weights);
      for (size_t input = 0; input < inputs.size(); ++input) {
        outputs[input * rows + row] =
            static_cast<float>(plain_dot(weights.data(), inputs[input], tensor_.shape[0]));
      }
    }
    return outputs;
  }

 private:
  decltype(&dequantize) decode_;
  PageBuffer memory_;
  Tensor tensor_;
};

class ProductCase final : public DeviceCase {
 public:
  explicit ProductCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        weights_(setting, shape_.columns, shape_.rows, random_),
        inputs_(random_values(int64_t{shape_.tokens} * shape_.columns, random_)),
        input_{copy_to(device_, inputs_), shape_.tokens},
        outputs_(device_.allocate(int64_t{shape_.tokens} * shape_.rows)) {
    // As large as the base product, so that the check would miss neither.
    update_ = {shape_.rank, 3 / std::sqrt(std::max(1.0F, 1.0F * shape_.rank * shape_.columns)),
               random_values(int64_t{shape_.rank} * shape_.columns, random_),
               random_values(int64_t{shape_.rank} * shape_.rows, random_)};
    const int64_t update_bytes =
        int64_t{sizeof(float)} * shape_.rank * (shape_.rows + shape_.columns);
    for (int64_t copy = setting.copies(weights_.copy_bytes() + update_bytes); copy > 0; --copy) {
      matrices_.push_back(device_.upload(weights_.tensor(), shape_.rank > 0 ? &update_ : nullptr));
    }
  }

  void run() override {
    const Projection projection[] = {{matrices_[calls_++ % matrices_.size()], nullptr, outputs_}};
    device_.project(input_, projection);
  }

  int64_t distinct_calls() const override { return std::ssize(matrices_); }

  // Every row for a few tokens, and every token for a few rows.
  void check(const CaseAllowances& allowances) override {
    const double tolerance = allowances.tolerance(tolerance_for(shape_.type));
    check_part(tolerance, shape_.rows, tokens_to_check(shape_.tokens));
    std::vector<int> all_tokens(static_cast<size_t>(shape_.tokens));
    std::iota(all_tokens.begin(), all_tokens.end(), 0);
    if (shape_.tokens > 4) check_part(tolerance, std::min(shape_.rows, 8), all_tokens);
  }

 private:
  void add_plain_update(const float* input, std::span<float> outputs) const {
    for (int64_t rank = 0; rank < shape_.rank; ++rank) {
      const double factor =
          update_.scale * plain_dot(&update_.down[rank * shape_.columns], input, shape_.columns);
      for (size_t row = 0; row < outputs.size(); ++row) {
        outputs[row] += static_cast<float>(factor * update_.up[row * shape_.rank + rank]);
      }
    }
  }

  void check_part(double tolerance, int rows, const std::vector<int>& tokens) {
    std::vector<const float*> inputs(tokens.size());
    std::transform(tokens.begin(), tokens.end(), inputs.begin(),
                   [&](int64_t token) { return &inputs_[token * shape_.columns]; });
    std::vector<float> expected = weights_.plain_product(0, rows, inputs);
    std::vector<float> actual(expected.size());
    for (size_t index = 0; index < tokens.size(); ++index) {
      add_plain_update(inputs[index], std::span(expected).subspan(index * rows, rows));
      device_.read(outputs_ + int64_t{tokens[index]} * shape_.rows,
                   std::span(actual).subspan(index * rows, rows));
    }
    require_agreement(actual, expected, tolerance);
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
        device_(*setting.device),
        batches_(
            divide_up<int64_t>(shape_.experts, int64_t{shape_.tokens} * shape_.active_experts)),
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
    for (int64_t turn = 0; turn < batches_ * shape_.tokens * shape_.active_experts; ++turn) {
      float& score = inputs_[turn / shape_.active_experts * shape_.columns + turn % shape_.experts];
      score = 1.25F + score / 5;
    }
    device_inputs_ = copy_to(device_, inputs_);
    for (int64_t copy = setting.copies(2 * gate_.copy_bytes() + down_.copy_bytes()); copy > 0;
         --copy) {
      layers_.push_back(upload(device_));
    }
  }

  void run() override {
    device_.feed_forward({device_inputs_ + calls_ % batches_ * batch_values_, shape_.tokens},
                         layers_[calls_ / batches_ % std::ssize(layers_)], sums_);
    ++calls_;
  }

  int64_t distinct_calls() const override { return batches_ * std::ssize(layers_); }

  void check(const CaseAllowances& allowances) override {
    for (const int64_t token : tokens_to_check(shape_.tokens)) {
      // Three products, and the peaks of a gated activation make its rounding coarser.
      require_agreement(copy_from(device_, sums_ + token * shape_.columns, shape_.columns),
                        plain_mixture(token), allowances.tolerance(4 * tolerance_for(shape_.type)));
    }
  }

 private:
  std::vector<float> plain_mixture(int64_t token) const {
    const float* input = &inputs_[token * shape_.columns];
    const auto expert_of = [&](int turn) {
      return (token * shape_.active_experts + turn) % shape_.experts;
    };
    float total = 0;
    for (int turn = 0; turn < shape_.active_experts; ++turn) {
      total += std::exp(input[expert_of(turn)]);
    }
    std::vector<float> sums(static_cast<size_t>(shape_.columns));
    for (int turn = 0; turn < shape_.active_experts; ++turn) {
      const int64_t expert = expert_of(turn);
      std::vector<float> hidden = gate_.plain_product(expert * shape_.rows, shape_.rows, {input});
      kReferenceKernels.row.gate(
          hidden.data(), up_.plain_product(expert * shape_.rows, shape_.rows, {input}).data(),
          shape_.rows, GateActivation::kSilu);
      kReferenceKernels.row.add_scaled(
          sums.data(),
          down_.plain_product(expert * shape_.columns, shape_.columns, {hidden.data()}).data(),
          std::exp(input[expert]) / total, shape_.columns);
    }
    return sums;
  }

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
