#pragma once

#include <memory>

#include "base/units.h"
#include "dyno/tuner.h"
#include "engine/cases/device_case.h"

namespace dyno {

// For an identity: the system's own share of memory moves a little from boot to boot.
inline int64_t whole_gibibytes(int64_t bytes) {
  return (bytes + kGibibyte / 2) / kGibibyte * kGibibyte;
}

// All that tuning needs to know of a device.
struct TuningTarget {
  DeviceIdentity identity;
  std::function<std::vector<Plan>(const Request&, Breadth)> candidates;  // The heuristic first.
  std::function<bool(const Request&, const Plan&)> knows;
  std::function<std::unique_ptr<Device>()> make_device;
  int64_t cold_bytes = 0;  // Weights are cold once this much else has been read.
  CaseAllowances allowances{};
  bool is_gpu = false;

  Choice lookup(Tuner& tuner, const Request& request) const {
    return tuner.lookup(request, candidates(request, Breadth::kLikely).front(),
                        [&](const Plan& plan) { return knows(request, plan); });
  }
};

}  // namespace dyno
