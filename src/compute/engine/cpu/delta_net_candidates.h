#pragma once

#include <vector>

#include "compute/engine/device.h"

namespace dyno::cpu {

// Lists the plans for a gated delta net, as candidate_plans() does for any request.
std::vector<Plan> delta_net_candidates(const DeltaNetRequest& delta, Breadth breadth);

}  // namespace dyno::cpu
