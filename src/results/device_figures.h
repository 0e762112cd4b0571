#pragma once

#include "results/result.h"

namespace dyno {

// A probe labels its results by their device: "cpu", or "gpu0" and so on.
namespace probe_label {
inline std::string of_gpu(size_t index) {
  return "gpu" + std::to_string(index);
}
inline bool is_gpu(std::string_view label) {
  return label.starts_with("gpu");
}
inline bool is_cpu(std::string_view label) {
  return label == "cpu";
}
}  // namespace probe_label

// A summary of what the probe measured on one device.
struct DeviceFigures {
  std::string label{};  // This is its probe_label.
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

  bool is_cpu() const { return probe_label::is_cpu(label); }
  std::optional<double> noise_percent() const;
};

// Summarizes a probe's results. The devices keep their order.
std::vector<DeviceFigures> summarize_devices(const std::vector<Result>& results);

// Gives the median of the memory bandwidths that were sampled beside engines' speeds, if any were.
std::optional<double> paired_gbps(const std::vector<Result>& results);

}  // namespace dyno
