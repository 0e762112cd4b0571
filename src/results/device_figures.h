#pragma once

#include "results/result.h"

namespace dyno {

// One device's line of a fingerprint.
struct DeviceFigures {
  std::string label{};  // "cpu", or "gpu0" and so on.
  std::string name{};
  int64_t memory_bytes = 0;
  bool unified = false;
  OpenEnum<Basis> basis{};  // Of its bandwidth; empty when that is unknown.
  std::string measured{};
  // In GB/s, at the best thread count; p90 is the fast end.
  std::optional<double> p50{};
  std::optional<double> p90{};
  // The fast end, in tera-operations a second.
  std::optional<double> fp32{};
  std::optional<double> fp16{};
  std::optional<double> int8{};
  bool is_disturbed = false;

  std::optional<double> noise_percent() const;
};

// From a probe's results, in their order.
std::vector<DeviceFigures> summarize_devices(const std::vector<Result>& results);

// The median of the bandwidths that were read beside engines' speeds, if any were.
std::optional<double> paired_gbps(const std::vector<Result>& results);

}  // namespace dyno
