#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/random.h"
#include "compute/engine/device.h"
#include "model/cost/kernel_case.h"

// Kernel cases, written against Device. But for a whole model, a check uses no device's code, so
// that a fault in how work is divided cannot be on both sides.
namespace dyno {

// What a GPU, or an engine other than ours, needs of the cases.
struct CaseAllowances {
  double least_tolerance = 0;
  int64_t least_rotation_bytes = 0;
  double shortest_batch_seconds = 50e-6;  // Of calls timed together. Beside it, a clock is exact.
  bool rounds_to_16_bits = false;         // Whatever is multiplied with F16 or BF16 values.
  bool needs_rehearsal = false;  // The first call with any copy is slow, and must not be timed.
  // For weight types that we cannot decode.
  void (*draw_other_type)(TensorType type, int64_t columns, int64_t rows, Random& random,
                          uint8_t* stored) = nullptr;
  void (*decode_other_type)(TensorType type, const uint8_t* stored,
                            std::span<float> values) = nullptr;

  // `type` is that of the weights or the cache.
  double tolerance(double ours, TensorType type = TensorType::kF32) const;
};

struct CaseSetting {
  const KernelCase& shape;
  Device* device;
  int64_t rotation_bytes = 0;
  CaseAllowances allowances{};
  bool is_trial =
      false;  // For the tuner: it always rotates, and is nearer to real use than to a formula.

  // How many copies of `bytes` a rotating case needs.
  int64_t copies(int64_t bytes) const;
};

class DeviceCase {
 public:
  virtual ~DeviceCase() = default;

  // One call of the kernel: what is timed.
  virtual void run() = 0;
  // The seconds of one of so many calls, by the device's clock if there is a device.
  double time_calls(Device* device, int64_t calls);
  // After this many, calls repeat.
  virtual int64_t distinct_calls() const { return 1; }

  // Clears the outputs, so that the next run() can be checked as the first was.
  virtual void restart() {}
  // Comes after the first run(), and throws if its answer was wrong. The reference is slow, so a
  // large case has a spread of its outputs checked.
  virtual void check(const CaseAllowances& allowances) = 0;

  const DevicePlan* plan = nullptr;
};

std::unique_ptr<DeviceCase> make_attention_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_rope_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_norm_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_matmul_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_experts_case(const CaseSetting& setting);

// Not for a case that runs a model.
std::unique_ptr<DeviceCase> make_device_case(const CaseSetting& setting);

// Throws unless the root mean square of the error is within `tolerance` of that of `expected`,
// and no single value is far beyond that.
void require_agreement(std::span<const float> actual, std::span<const float> expected,
                       double tolerance);

// The first, the last and two between.
std::vector<int> tokens_to_check(int tokens);

std::vector<float> random_values(int64_t count, Random& random, float bound = 1);
float* copy_to(Device& device, std::span<const float> values);
void clear(Device& device, float* values, int64_t count);
std::vector<float> copy_from(Device& device, const float* values, int64_t count);

}  // namespace dyno
