// Benchmarks a matmul, with or without a LoRA update. The time includes quantizing the activations,
// as in a forward pass.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "compute/engine/cases/stored_matrix.h"

namespace dyno {
namespace {

class MatmulCase final : public DeviceCase {
 public:
  explicit MatmulCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        weights_(setting, shape_.columns, shape_.rows, 1, random_),
        inputs_(random_values(int64_t{shape_.tokens} * shape_.columns, random_)),
        input_{copy_to(device_, inputs_), shape_.tokens},
        outputs_(device_.allocate(int64_t{shape_.tokens} * shape_.rows)) {
    // The update is scaled to be as large as the base result, so that the check notices if either
    // is missing.
    update_ = {shape_.rank, 3 / std::sqrt(std::max(1.0F, 1.0F * shape_.rank * shape_.columns)),
               random_values(int64_t{shape_.rank} * shape_.columns, random_),
               random_values(int64_t{shape_.rank} * shape_.rows, random_)};
    const int64_t update_bytes =
        int64_t{sizeof(float)} * shape_.rank * (shape_.rows + shape_.columns);
    matrices_ = weights_.upload(device_, setting.copies(weights_.copy_bytes() + update_bytes),
                                shape_.rank > 0 ? &update_ : nullptr);
  }

  void run() override {
    const Projection projection[] = {{matrices_[calls_++ % matrices_.size()], nullptr, outputs_}};
    device_.project(input_, projection, plan);
  }

  int64_t distinct_calls() const override { return std::ssize(matrices_); }

  void restart() override { clear(device_, outputs_, int64_t{shape_.tokens} * shape_.rows); }

  // Checks every row for a few tokens, and every token for a few rows.
  void check(const CaseAllowances& allowances) override {
    if (parts_.empty()) {
      compute_expected(shape_.rows, tokens_to_check(shape_.tokens));
      std::vector<int> all_tokens(static_cast<size_t>(shape_.tokens));
      std::iota(all_tokens.begin(), all_tokens.end(), 0);
      if (shape_.tokens > 4) compute_expected(std::min(shape_.rows, 8), all_tokens);
    }
    for (const auto& [rows, tokens, expected] : parts_) {
      std::vector<float> actual(expected.size());
      for (size_t index = 0; index < tokens.size(); ++index) {
        device_.read(outputs_ + int64_t{tokens[index]} * shape_.rows,
                     std::span(actual).subspan(index * rows, rows));
      }
      require_agreement(actual, expected,
                        allowances.tolerance(matmul_tolerance(shape_.type), shape_.type));
    }
  }

 private:
  struct CheckedPart {
    int rows;
    std::vector<int> tokens;
    std::vector<float> expected;
  };

  void add_reference_lora(const float* input, std::span<float> outputs) const {
    for (int64_t rank = 0; rank < shape_.rank; ++rank) {
      const double factor = update_.scale * reference_dot(&update_.lora_a[rank * shape_.columns],
                                                          input, shape_.columns);
      for (size_t row = 0; row < outputs.size(); ++row) {
        outputs[row] += static_cast<float>(factor * update_.lora_b[row * shape_.rank + rank]);
      }
    }
  }

  void compute_expected(int rows, const std::vector<int>& tokens) {
    std::vector<const float*> inputs(tokens.size());
    std::transform(tokens.begin(), tokens.end(), inputs.begin(),
                   [&](int64_t token) { return &inputs_[token * shape_.columns]; });
    std::vector<float> expected = weights_.reference_matmul(0, rows, inputs);
    for (size_t index = 0; index < tokens.size(); ++index) {
      add_reference_lora(inputs[index], std::span(expected).subspan(index * rows, rows));
    }
    parts_.push_back({rows, tokens, std::move(expected)});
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
  std::vector<CheckedPart> parts_;
  size_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_matmul_case(const CaseSetting& setting) {
  return std::make_unique<MatmulCase>(setting);
}

}  // namespace dyno
