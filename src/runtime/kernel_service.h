#pragma once

#include "protocol/messages.h"
#include "runtime/cases/device_case.h"

namespace dyno {

// The requests that time a kernel case.
class KernelService {
 public:
  explicit KernelService(std::vector<int> cpus) : cpus_(std::move(cpus)) {}

  protocol::Measured prepare(const protocol::Prepare& request, const KernelSet& kernels);
  protocol::Measured sample(const protocol::Sample& request);

 private:
  double time_calls(int64_t calls);

  std::vector<int> cpus_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<DeviceCase> case_;
  double call_seconds_ = 0;  // The latest estimate.
};

}  // namespace dyno
