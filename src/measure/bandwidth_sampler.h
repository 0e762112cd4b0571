#pragma once

#include "analysis/roofline.h"
#include "backends/runtime/runtime_process.h"
#include "hardware/survey.h"

namespace dyno {

// Reads memory for a moment beside each timed turn. On a shared machine bandwidth moves within
// seconds, so a share of the ceiling means something only against a roof from the same round.
class BandwidthSampler {
 public:
  static constexpr double kUsualSeconds = 0.3;

  // `reserved_bytes` of free memory are left to the work that is being timed.
  BandwidthSampler(const Machine& machine, const Roofs& probed, int64_t reserved_bytes);

  // Reads for about this long. Returns bytes per second, or nothing if there is no room for a
  // buffer well beyond the caches or the runtime cannot do it. The probed roof then stands.
  std::optional<double> sample(double seconds = kUsualSeconds);

 private:
  protocol::ReadMemory request_;
  bool is_possible_;
  std::optional<RuntimeProcess> process_;
};

}  // namespace dyno
