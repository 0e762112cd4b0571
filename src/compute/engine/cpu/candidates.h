#pragma once

#include <vector>

#include "compute/engine/device.h"
#include "compute/ops/plans.h"

// Chooses which CPU plans the tuner should try. docs/tuning.md lists their parameters.
namespace dyno::cpu {

// The sizes of one core's caches. A size is 0 if it is unknown.
struct CoreCaches {
  int64_t l1_data_bytes = 0;
  int64_t l2_bytes = 0;
};

// The first candidate is the heuristic. Throws Unavailable if the kernels cannot run the request.
std::vector<Plan> candidate_plans(const Request& request, const KernelSet& kernels,
                                  CoreCaches caches, Breadth breadth);

// Adapts a heuristic plan to the winners of other decode shapes: it takes the striping that most of
// them chose, and their median prefetch distance. Both depend on the machine far more than on the
// shape.
Plan carry_over(Plan heuristic, const std::vector<Plan>& winners);

}  // namespace dyno::cpu
