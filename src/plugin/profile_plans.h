#pragma once

#include <map>

#include "compute/engine/tuning/target.h"
#include "compute/ops/plans.h"

namespace dyno::plugin {

// Looks up the plans of a tuning profile for the single matmuls that ggml hands to the plug-in.
class ProfilePlans {
 public:
  struct Entry {
    cpu::CpuPlan plan{};
    // A plan that was not measured is the heuristic one, adapted to the profile's other winners.
    bool is_measured = false;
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
