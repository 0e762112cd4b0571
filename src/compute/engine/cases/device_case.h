#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/random.h"
#include "compute/engine/device.h"
#include "model/cost/kernel_case.h"

// Kernel benchmarks, written against Device. Except for a whole model, the expected answer uses no
// device's code, so a scheduling bug cannot appear on both sides of a check.
namespace dyno {

// Adjustments to the cases for a GPU, or for an engine other than ours.
struct CaseAllowances {
  double min_tolerance = 0;
  int64_t min_rotation_bytes = 0;
  // Calls are timed in batches at least this long, so that the clock's error is negligible.
  double shortest_batch_seconds = 50e-6;
  // The device rounds activations to F16 or BF16 when it multiplies them by values of that type.
  bool rounds_to_16_bits = false;
  // The first call with each copy of the data is slow, and must not be timed.
  bool needs_rehearsal = false;
  // These two generate and decode weight types that our own code does not know.
  void (*draw_other_type)(TensorType type, int64_t columns, int64_t rows, Random& random,
                          uint8_t* stored) = nullptr;
  void (*decode_other_type)(TensorType type, const uint8_t* stored,
                            std::span<float> values) = nullptr;

  // Returns the tolerance for this device, given the one for our CPU kernels. `type` is the type of
  // the weights or of the KV cache.
  double tolerance(double ours, TensorType type = TensorType::kF32) const;
};

struct CaseSetting {
  const KernelCase& shape;
  Device* device;
  int64_t rotation_bytes = 0;
  CaseAllowances allowances{};
  // A tuner's trial always rotates through cold copies, and imitates real use more closely than a
  // benchmark with an exact operation count does.
  bool is_trial = false;

  // Returns how many copies of `bytes` the case must rotate through to keep each one cold.
  int64_t copies(int64_t bytes) const;
};

class DeviceCase {
 public:
  virtual ~DeviceCase() = default;

  // Calls the kernel once. This is what gets timed.
  virtual void run() = 0;
  // Makes `calls` calls and returns the mean seconds of one, by the device's clock if there is a
  // device.
  double time_calls(Device* device, int64_t calls);
  // Returns the number of calls after which the same data is used again.
  virtual int64_t distinct_calls() const { return 1; }

  // Clears the outputs, so that the next run() can be checked like the first.
  virtual void restart() {}
  // Call this after the first run(). It throws if the answer was wrong. The reference is slow, so
  // only a sample of a large case's outputs is checked.
  virtual void check(const CaseAllowances& allowances) = 0;

  const DevicePlan* plan = nullptr;
};

std::unique_ptr<DeviceCase> make_attention_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_delta_net_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_convolution_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_gated_norm_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_rope_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_norm_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_matmul_case(const CaseSetting& setting);
std::unique_ptr<DeviceCase> make_experts_case(const CaseSetting& setting);

// Makes a case of any kind except those that run a whole model.
std::unique_ptr<DeviceCase> make_device_case(const CaseSetting& setting);

// Throws unless the RMS error is at most `tolerance` times the RMS of `expected`, and no single
// value is far beyond that.
void require_agreement(std::span<const float> actual, std::span<const float> expected,
                       double tolerance);

// Returns the first token, the last, and two in between.
std::vector<int> tokens_to_check(int tokens);

std::vector<float> random_values(int64_t count, Random& random, float bound = 1);
float* copy_to(Device& device, std::span<const float> values);
void clear(Device& device, float* values, int64_t count);
std::vector<float> copy_from(Device& device, const float* values, int64_t count);

}  // namespace dyno
