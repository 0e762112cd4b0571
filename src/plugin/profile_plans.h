#pragma once

#include "compute/engine/tuning/target.h"
#include "compute/ops/plans.h"

namespace dyno::plugin {

// The plans of a tuning profile, for the single matmuls that ggml hands over.
class ProfilePlans {
 public:
  struct Entry {
    cpu::CpuPlan plan{};
    bool is_measured =
        false;  // Otherwise the heuristic, with what the profile says of the machine.
  };

  ProfilePlans(TuningTarget target, const Path& folder);

  const Entry& find(Request request, int tokens, int active_experts);

 private:
  Entry choose(Request request);

  TuningTarget target_;
  Tuner tuner_;
  std::map<Request, Entry> by_request_;
};

}  // namespace dyno::plugin
