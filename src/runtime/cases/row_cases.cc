// Norms and RoPE. They are cheap, so every output is checked.
#include "engine/rope_table.h"
#include "runtime/cases/device_case.h"

namespace dyno {
namespace {

constexpr double kRowTolerance = 1e-5;

// `Step` sets itself up on a device, the same way each time, and has run() and its outputs.
template <class Step>
class RowCase final : public DeviceCase {
 public:
  explicit RowCase(const CaseSetting& setting)
      : shape_(setting.shape), device_(setting.device), step_(shape_, device_) {}

  void run() override { step_.run(shape_, device_); }

  void check(Device& reference) override {
    Step expected(shape_, reference);
    expected.run(shape_, reference);
    require_agreement(copy_from(device_, step_.outputs, step_.count),
                      copy_from(reference, expected.outputs, step_.count), kRowTolerance);
  }

 private:
  KernelCase shape_;
  Device& device_;
  Step step_;
};

struct NormStep {
  NormStep(const KernelCase& shape, Device& device)
      : count(int64_t{shape.tokens} * shape.columns), outputs(device.allocate(count)) {
    Random random(1);
    std::vector<float> values = random_values(count, random);
    for (float& value : values) value += 0.5F;  // A mean of zero would hide a wrong centring.
    input = {copy_to(device, values), shape.tokens};
    input.norm = {copy_to(device, random_values(shape.columns, random)), 1e-5F};
    if (shape.kind == KernelCase::Kind::kLayerNorm) {
      input.norm.biases = copy_to(device, random_values(shape.columns, random));
    }
  }

  void run(const KernelCase& shape, Device& device) const {
    device.normalize(input, shape.columns, outputs);
  }

  int64_t count;
  float* outputs;
  Input input;
};

// As in the engine, angles come from a table that all heads and layers share, and are not timed.
struct RopeStep {
  static constexpr int kFirstPosition = 1000;
  static constexpr double kStretch = 4;

  RopeStep(const KernelCase& shape, Device& device)
      : count(int64_t{shape.tokens} * shape.heads * shape.head_size) {
    Random random(1);
    outputs = copy_to(device, random_values(count, random));
    using enum RopeSettings::Scaling;
    const RopeTable table({.dimensions = shape.head_size,
                           .scaling = shape.scaling == "ntk" ? kNtk : kLinear,
                           .stretch = shape.scaling == "plain" ? 1 : kStretch});
    std::vector<float> angles(static_cast<size_t>(shape.tokens) * shape.head_size);
    for (int token = 0; token < shape.tokens; ++token) {
      table.angles(kFirstPosition + token, &angles[int64_t{token} * shape.head_size]);
    }
    rotation = {copy_to(device, angles), table.pairs(),
                shape.pairing == "halves" ? RopePairing::kHalves : RopePairing::kAdjacent};
  }

  void run(const KernelCase& shape, Device& device) const {
    device.rotate(outputs, shape.tokens, shape.heads, shape.head_size, rotation);
  }

  int64_t count;
  float* outputs = nullptr;
  Rotation rotation;
};

}  // namespace

std::unique_ptr<DeviceCase> make_norm_case(const CaseSetting& setting) {
  return std::make_unique<RowCase<NormStep>>(setting);
}

std::unique_ptr<DeviceCase> make_rope_case(const CaseSetting& setting) {
  return std::make_unique<RowCase<RopeStep>>(setting);
}

}  // namespace dyno
