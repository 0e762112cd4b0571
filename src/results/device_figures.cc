#include "results/device_figures.h"

namespace dyno {

std::optional<double> DeviceFigures::noise_percent() const {
  if (!p50 || !p90 || basis == Basis::kEstimated) return std::nullopt;
  return 100 * (*p90 - *p50) / *p90;
}

std::vector<DeviceFigures> summarize_devices(const std::vector<Result>& results) {
  std::vector<DeviceFigures> devices;
  for (const Result& result : results) {
    if (devices.empty() || devices.back().label != result.label) {
      devices.push_back({.label = result.label,
                         .name = result.device,
                         .memory_bytes = static_cast<int64_t>(
                             result.settings.get(setting_key::kMemoryBytes).value_or(0)),
                         .unified = result.settings.get(setting_key::kUnified).value_or(false),
                         .measured = result.settings.text(setting_key::kMeasured)});
    }
    if (!result.value && result.samples.empty()) continue;
    DeviceFigures& device = devices.back();
    device.is_disturbed |= result.is_disturbed();
    const double p90 = result.samples.empty()
                           ? result.metrics.get(metric_key::kP90).value_or(*result.value)
                           : quantile(result.samples, 0.9);
    if (result.test == FixedTest::kBandwidth && p90 > device.p90) {
      device.basis = result.basis;
      device.p50 = result.value;
      device.p90 = p90;
    }
    if (result.test == FixedTest::kFp32) device.fp32 = p90;
    if (result.test == FixedTest::kFp16) device.fp16 = p90;
    if (result.test == FixedTest::kInt8) device.int8 = p90;
  }
  return devices;
}

std::optional<double> paired_gbps(const std::vector<Result>& results) {
  std::vector<double> readings;
  for (const Result& result : results) {
    const std::optional<double> reading = result.metrics.get(metric_key::kPairedGbps);
    if (reading && result.kind == ResultKind::kBench) readings.push_back(*reading);
  }
  return readings.empty() ? std::nullopt : std::optional(median(readings));
}

}  // namespace dyno
