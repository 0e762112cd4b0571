#pragma once

#include <optional>

#include "compute/engine/device.h"

// The CPU device's plans: what they mean, and which are worth trying. docs/tuning.md lists them.
namespace dyno::cpu {

inline constexpr int kMostTaskOutputs = 16384;
inline constexpr int kMostTaskTokens = kMostTaskOutputs / kTileRows;

// As it is made, it is the heuristic for every request.
struct CpuPlan : DevicePlan {
  // Products and experts. A number of the tiling that is negative is the kernel's usual one.
  MatmulTiling tiling{-1, -1, -1, -1, -1};
  // Threads wait for the last task of a batch, so tasks must be small beside a thread's share. They
  // must also be large beside the cost of taking one.
  int tasks_per_thread = 64;
  int task_tokens = kMostTaskTokens;  // Their inputs are read again for every two panels.
  bool groups_by_expert = true;

  // Attention. From `split_threshold` positions on, a KV head's cache is divided into partitions
  // of this many; with 0, into the fewest that give every thread the same number of tasks.
  int split_threshold = 4 * kCacheBlockPositions;
  int partition = 0;

  MatmulTiling tiling_for(const MatrixKernels& kernels) const;
};

// Every DevicePlan that reaches the CPU device came from it.
const CpuPlan& cpu_plan(const DevicePlan* plan);

// Nothing for a plan that is not one of this request's, or has a number out of its range.
std::optional<CpuPlan> read_plan(const Request& request, const Plan& plan);

// Gives a heuristic plan the choice of stripes that most of the measured decode shapes made, and
// their median prefetch distance. Both depend on the machine far more than on the shape.
Plan carry_over(Plan heuristic, const std::vector<Plan>& winners);

struct CoreCaches {
  int64_t first_bytes = 0;  // For data. 0 where it is not known.
  int64_t second_bytes = 0;
};

// The heuristic comes first. Throws Unavailable for a request that the kernels cannot run.
std::vector<Plan> candidate_plans(const Request& request, const KernelSet& kernels,
                                  CoreCaches caches, Breadth breadth);

}  // namespace dyno::cpu
