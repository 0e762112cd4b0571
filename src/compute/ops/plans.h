#pragma once

#include <optional>

#include "compute/kernels/kernel_set.h"
#include "compute/ops/operands.h"
#include "dyno/plans.h"

// The CPU device's plans: what they mean, and which are worth trying. docs/tuning.md lists them.
namespace dyno::cpu {

inline constexpr int kMaxTaskOutputs = 16384;
inline constexpr int kMaxTaskTokens = kMaxTaskOutputs / kTileRows;

// As it is made, it is the heuristic for every request.
struct CpuPlan : DevicePlan {
  // Products and experts. A number of the tiling that is negative is the kernel's usual one.
  MatmulTiling tiling{-1, -1, -1, -1, -1};
  // Threads wait for the last task of a batch, so tasks must be small beside a thread's share. They
  // must also be large beside the cost of taking one.
  int tasks_per_thread = 64;
  int task_tokens = kMaxTaskTokens;  // Their inputs are read again for every two panels.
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

}  // namespace dyno::cpu
