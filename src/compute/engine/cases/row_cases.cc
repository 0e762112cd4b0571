// Benchmarks norms, RoPE and the delta net's convolution. They are cheap, so every output is
// checked.
#include <cmath>

#include "compute/engine/cases/device_case.h"
#include "compute/engine/rope_table.h"

namespace dyno {
namespace {

constexpr double kRowTolerance = 1e-5;

class NormCase final : public DeviceCase {
 public:
  explicit NormCase(const CaseSetting& setting)
      : device_(*setting.device), size_(setting.shape.columns) {
    Random random(1);
    values_ = random_values(int64_t{setting.shape.tokens} * size_, random);
    for (float& value : values_) value += 0.5F;  // A mean of zero would hide a wrong centring.
    weights_ = random_values(size_, random);
    input_ = {copy_to(device_, values_), setting.shape.tokens, {copy_to(device_, weights_), 1e-5F}};
    if (setting.shape.kind == KernelCase::Kind::kLayerNorm) {
      biases_ = random_values(size_, random);
      input_.norm.biases = copy_to(device_, biases_);
    }
    outputs_ = device_.allocate(std::ssize(values_));
  }

  void run() override { device_.normalize(input_, size_, {outputs_}); }

  void check(const CaseAllowances& allowances) override {
    for (size_t first = 0; first < values_.size(); first += size_) {
      float* row = &values_[first];
      if (biases_.empty()) {
        kReferenceKernels.row.rms_norm(row, weights_.data(), size_, input_.norm.epsilon, row);
      } else {
        kReferenceKernels.row.layer_norm(row, weights_.data(), biases_.data(), size_,
                                         input_.norm.epsilon, row);
      }
    }
    require_agreement(copy_from(device_, outputs_, std::ssize(values_)), values_,
                      allowances.tolerance(kRowTolerance));
  }

 private:
  Device& device_;
  int size_;
  std::vector<float> values_;
  std::vector<float> weights_;
  std::vector<float> biases_;
  Input input_;
  float* outputs_ = nullptr;
};

class GatedNormCase final : public DeviceCase {
 public:
  explicit GatedNormCase(const CaseSetting& setting) : device_(*setting.device) {
    const KernelCase& shape = setting.shape;
    const int64_t width = int64_t{shape.heads} * shape.head_size;
    Random random(1);
    values_ = random_values(shape.tokens * width, random);
    gates_ = random_values(shape.tokens * width, random, 4);
    weights_ = random_values(shape.head_size, random);
    step_ = {.inputs = {copy_to(device_, values_), width},
             .gates = {copy_to(device_, gates_), width},
             .outputs = {device_.allocate(shape.tokens * width), width},
             .tokens = shape.tokens,
             .heads = shape.heads,
             .head_size = shape.head_size,
             .norm = {copy_to(device_, weights_), 1e-6F}};
  }

  void run() override { device_.normalize_gated(step_); }

  void check(const CaseAllowances& allowances) override {
    std::vector<float> expected(values_.size());
    for (size_t first = 0; first < values_.size(); first += step_.head_size) {
      kReferenceKernels.recurrent.gated_norm(&values_[first], weights_.data(), &gates_[first],
                                             step_.head_size, step_.norm.epsilon, &expected[first]);
    }
    require_agreement(copy_from(device_, step_.outputs.values, std::ssize(expected)), expected,
                      allowances.tolerance(kRowTolerance));
  }

 private:
  Device& device_;
  std::vector<float> values_;
  std::vector<float> gates_;
  std::vector<float> weights_;
  GatedNormStep step_;
};

class ConvolutionCase final : public DeviceCase {
 public:
  explicit ConvolutionCase(const CaseSetting& setting) : device_(*setting.device) {
    const KernelCase& shape = setting.shape;
    const int64_t width = shape.columns;
    Random random(1);
    values_ = random_values(shape.tokens * width, random, 2);
    weights_ = random_values(shape.taps * width, random);
    // With one row to spare, the history is never empty.
    history_ = random_values(shape.taps * width, random, 2);
    step_ = {.inputs = {copy_to(device_, values_), width},
             .outputs = {device_.allocate(shape.tokens * width), width},
             .tokens = shape.tokens,
             .channels = shape.columns,
             .taps = shape.taps,
             .weights = copy_to(device_, weights_),
             .history = copy_to(device_, history_)};
  }

  void run() override { device_.convolve(step_); }

  void check(const CaseAllowances& allowances) override {
    const int width = step_.channels;
    std::vector<float> expected(values_.size());
    kReferenceKernels.recurrent.convolve({{values_.data(), width},
                                          {expected.data(), width},
                                          {weights_.data(), width},
                                          {history_.data(), width},
                                          step_.tokens,
                                          width,
                                          step_.taps});
    require_agreement(copy_from(device_, step_.outputs.values, std::ssize(expected)), expected,
                      allowances.tolerance(kRowTolerance));
    require_agreement(copy_from(device_, step_.history, std::ssize(history_)), history_, 0);
  }

 private:
  Device& device_;
  std::vector<float> values_;
  std::vector<float> weights_;
  std::vector<float> history_;
  ConvolutionStep step_;
};

// As in the engine, angles come from a table that all heads and layers share, and are not timed.
class RopeCase final : public DeviceCase {
 public:
  explicit RopeCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        angles_(static_cast<size_t>(shape_.tokens) * shape_.head_size) {
    constexpr int kFirstPosition = 1000;
    constexpr double kStretch = 4;
    using Scaling = RopeSettings::Scaling;
    using enum KernelCase::Scaling;
    const bool is_ntk = shape_.scaling == kNtk;
    const RopeTable table({.dimensions = shape_.head_size,
                           .scaling = is_ntk ? Scaling::kNtk : Scaling::kLinear,
                           .stretch = shape_.scaling == kPlain ? 1 : kStretch});
    for (int token = 0; token < shape_.tokens; ++token) {
      table.angles(kFirstPosition + token, &angles_[int64_t{token} * shape_.head_size]);
    }
    rotation_ = {copy_to(device_, angles_), table.pairs(),
                 shape_.pairing == KernelCase::Pairing::kHalves ? RopePairing::kHalves
                                                                : RopePairing::kAdjacent,
                 kFirstPosition};
    const double size = shape_.head_size;
    rotation_.base = static_cast<float>(RopeSettings{}.base *
                                        (is_ntk ? std::pow(kStretch, size / (size - 2)) : 1));
    rotation_.frequency_scale = shape_.scaling == kLinear ? 1 / kStretch : 1;
    Random random(1);
    values_ = random_values(std::ssize(angles_) * shape_.heads, random);
    heads_ = copy_to(device_, values_);
  }

  void run() override {
    device_.rotate(heads_, shape_.tokens, shape_.heads, shape_.head_size, rotation_);
  }

  void check(const CaseAllowances& allowances) override {
    const int64_t size = shape_.head_size;
    for (int64_t head = 0; head * size < std::ssize(values_); ++head) {
      kReferenceKernels.row.rope(&values_[head * size], &angles_[head / shape_.heads * size],
                                 rotation_.pairs, rotation_.pairing);
    }
    require_agreement(copy_from(device_, heads_, std::ssize(values_)), values_,
                      allowances.tolerance(kRowTolerance));
  }

 private:
  KernelCase shape_;
  Device& device_;
  std::vector<float> angles_;
  std::vector<float> values_;
  float* heads_ = nullptr;
  Rotation rotation_;
};

}  // namespace

std::unique_ptr<DeviceCase> make_norm_case(const CaseSetting& setting) {
  return std::make_unique<NormCase>(setting);
}

std::unique_ptr<DeviceCase> make_gated_norm_case(const CaseSetting& setting) {
  return std::make_unique<GatedNormCase>(setting);
}

std::unique_ptr<DeviceCase> make_convolution_case(const CaseSetting& setting) {
  return std::make_unique<ConvolutionCase>(setting);
}

std::unique_ptr<DeviceCase> make_rope_case(const CaseSetting& setting) {
  return std::make_unique<RopeCase>(setting);
}

}  // namespace dyno
