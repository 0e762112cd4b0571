#pragma once

#include "results/result.h"

namespace dyno {

// A summary of what the probe measured on one device.
struct DeviceFigures {
  std::string label{};  // This is "cpu", or "gpu0" and so on.
  std::string name{};
  int64_t memory_bytes = 0;
  bool unified = false;
  OpenEnum<Basis> basis{};  // This is the bandwidth's basis, and is empty if that is unknown.
  std::string measured{};
  // These are the median and the 90th percentile of bandwidth, in GB/s, at the best thread count.
  std::optional<double> p50{};
  std::optional<double> p90{};
  // These are the 90th percentiles of arithmetic, in tera-operations per second.
  std::optional<double> fp32{};
  std::optional<double> fp16{};
  std::optional<double> int8{};
  bool is_disturbed = false;

  bool is_cpu() const { return label == "cpu"; }
  std::optional<double> noise_percent() const;
};

// Summarizes a probe's results. The devices keep their order.
std::vector<DeviceFigures> summarize_devices(const std::vector<Result>& results);

// Gives the median of the memory bandwidths that were sampled beside engines' speeds, if any were.
std::optional<double> paired_gbps(const std::vector<Result>& results);

}  // namespace dyno
