#include "compute/engine/cases/device_case.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/units.h"

namespace dyno {
namespace {

// Rounding errors are roughly normal, and do not reach this many times their RMS.
constexpr double kLargestOverTypical = 6;
// A copy counts as at least this large, because each one is padded and has its own bookkeeping.
constexpr int64_t kSmallestCopyBytes = 32 * kKibibyte;

}  // namespace

double CaseAllowances::tolerance(double ours, TensorType type) const {
  // Each limit is twice the largest error of one rounding, because attention rounds both before and
  // after its softmax.
  if (rounds_to_16_bits && type == TensorType::kF16) ours = std::max(ours, 0x1p-10);
  // FP8 weights are expanded to BF16.
  if (rounds_to_16_bits && (type == TensorType::kBF16 || type == TensorType::kF8_E4M3)) {
    ours = std::max(ours, 0x1p-7);
  }
  return std::max(ours, min_tolerance);
}

double DeviceCase::time_calls(Device* device, int64_t calls) {
  const auto work = [&] {
    for (int64_t call = 0; call < calls; ++call) run();
  };
  return (device == nullptr ? wall_seconds_of(work) : device->seconds_of(work)) /
         static_cast<double>(calls);
}

int64_t CaseSetting::copies(int64_t bytes) const {
  if (!shape.rotates() && !is_trial) return 1;
  return std::max<int64_t>(1, divide_up(std::max(rotation_bytes, allowances.min_rotation_bytes),
                                        std::max(bytes, kSmallestCopyBytes)));
}

std::unique_ptr<DeviceCase> make_device_case(const CaseSetting& setting) {
  using enum KernelCase::Kind;
  switch (setting.shape.kind) {
    case kAttentionPrefill:
    case kAttentionDecode:
    case kPagedDecode:
      return make_attention_case(setting);
    case kDeltaNet:
      return make_delta_net_case(setting);
    case kConvolution:
      return make_convolution_case(setting);
    case kGatedNorm:
      return make_gated_norm_case(setting);
    case kRope:
      return make_rope_case(setting);
    case kRmsNorm:
    case kLayerNorm:
      return make_norm_case(setting);
    case kExperts:
      return make_experts_case(setting);
    default:
      return make_matmul_case(setting);
  }
}

void require_agreement(std::span<const float> actual, std::span<const float> expected,
                       double tolerance) {
  double squared_error = 0;
  double largest_error = 0;
  double power = 0;
  for (size_t index = 0; index < expected.size(); ++index) {
    const double error = std::abs(double{actual[index]} - expected[index]);
    squared_error += error * error;
    largest_error = std::max(largest_error, error);
    power += double{expected[index]} * expected[index];
  }
  const double typical = std::sqrt(squared_error / power);
  const double largest = largest_error / std::sqrt(power / static_cast<double>(expected.size()));
  if (typical <= tolerance && largest <= kLargestOverTypical * tolerance) return;
  throw Error(
      "wrong answer: it is off the reference's by {}% overall and {}% at worst, and rounding "
      "explains {}% overall. Fix the kernel before timing it.",
      format_number(100 * typical), format_number(100 * largest), format_number(100 * tolerance));
}

std::vector<int> tokens_to_check(int tokens) {
  std::vector<int> chosen{0, tokens / 3, tokens * 2 / 3, tokens - 1};
  chosen.erase(std::unique(chosen.begin(), chosen.end()), chosen.end());
  return chosen;
}

std::vector<float> random_values(int64_t count, Random& random, float bound) {
  std::vector<float> values(static_cast<size_t>(count));
  for (float& value : values) value = bound * random.symmetric();
  return values;
}

float* copy_to(Device& device, std::span<const float> values) {
  float* target = device.allocate(std::ssize(values));
  device.write(values, target);
  return target;
}

void clear(Device& device, float* values, int64_t count) {
  device.write(std::vector<float>(static_cast<size_t>(count)), values);
}

std::vector<float> copy_from(Device& device, const float* values, int64_t count) {
  std::vector<float> copy(static_cast<size_t>(count));
  device.read(values, copy);
  return copy;
}

}  // namespace dyno
