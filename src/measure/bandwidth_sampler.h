#pragma once

#include <cstdint>
#include <optional>

#include "analysis/roofline.h"
#include "backends/runtime/runtime_process.h"
#include "hardware/survey.h"

namespace dyno {

// Measures the memory bandwidth for a moment next to each timed turn. On a shared machine bandwidth
// changes within seconds, so a share of the roofline is meaningful only if the roofline was
// measured in the same round.
class BandwidthSampler {
 public:
  static constexpr double kUsualSeconds = 0.3;

  // The buffer leaves `reserved_bytes` of the free memory to the work that is being timed.
  BandwidthSampler(const Machine& machine, const Roofs& probed, int64_t reserved_bytes);

  // Reads memory for about this long, and returns bytes per second. It returns nothing if there is
  // no room for a buffer much larger than the caches, or if the runtime fails. The caller then uses
  // the probed bandwidth.
  std::optional<double> sample(double seconds = kUsualSeconds);

 private:
  protocol::ReadMemory request_;
  bool is_possible_;
  std::optional<RuntimeProcess> process_;
};

}  // namespace dyno
