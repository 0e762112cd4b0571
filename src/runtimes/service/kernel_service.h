#pragma once

#include "hardware/survey.h"
#include "runtimes/service/provider.h"

namespace dyno {

// Handles the requests that time a kernel case.
class KernelService {
 public:
  protocol::Measured prepare(const protocol::Prepare& request, Provider& provider);
  protocol::Measured sample(const protocol::Sample& request);

 private:
  // This is read before any thread is pinned.
  std::vector<ThreadSite> sites_ = survey_machine().placement.sites;
  std::unique_ptr<Device> device_;
  std::unique_ptr<DeviceCase> case_;
  double call_seconds_ = 0;  // This is the latest estimate of one call's time.
  double shortest_batch_seconds_ = 0;
};

}  // namespace dyno
