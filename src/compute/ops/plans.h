#pragma once

#include <optional>

#include "compute/kernels/kernel_set.h"
#include "compute/ops/operands.h"
#include "dyno/plans.h"

// Tuning plans in the form that the CPU schedulers read. docs/tuning.md lists the parameters.
namespace dyno::cpu {

// A matmul task computes at most this many outputs (rows times tokens), which its scratch holds.
inline constexpr int kMaxTaskOutputs = 16384;
inline constexpr int kMaxTaskTokens = kMaxTaskOutputs / kTileRows;

// A default-constructed plan is the heuristic for every request.
struct CpuPlan : DevicePlan {
  // The next four fields apply to matmuls and experts. A negative tiling field selects the kernel's
  // default.
  MatmulTiling tiling{-1, -1, -1, -1, -1};
  // All threads wait for the last task of a batch, so a task must be small compared with a thread's
  // share. It must also be large compared with the cost of claiming it.
  int tasks_per_thread = 64;
  // A task reads these tokens' activations again for every two panels of weights.
  int task_tokens = kMaxTaskTokens;
  bool groups_by_expert = true;

  // The next two fields apply to attention. A KV cache of at least `split_threshold` positions is
  // cut into parts of `partition` positions. If that is 0, it is cut into the fewest parts that
  // give every thread the same number of tasks.
  int split_threshold = 4 * kCacheBlockPositions;
  int partition = 0;

  // The next three fields apply to the gated delta net. If `chunk_tokens` is 0, it goes token by
  // token.
  int chunk_tokens = 16;
  // A step with no run this long goes token by token too. That form prefetches the state, which
  // gains more than a short chunk does.
  int min_chunked_tokens = 9;
  // Each value head is cut into this many tasks. If it is 0, a task is a key head with all its
  // value heads. If it is negative, the number of threads decides.
  int head_parts = -1;

  MatmulTiling tiling_for(const MatrixKernels& kernels) const;
};

// The cast inside is safe because the CPU device only receives plans that it compiled. A null plan
// gives the heuristic.
const CpuPlan& cpu_plan(const DevicePlan* plan);

// Returns nothing if the plan does not apply to this kind of request, or a parameter is missing,
// unknown or out of range.
std::optional<CpuPlan> read_plan(const Request& request, const Plan& plan);

}  // namespace dyno::cpu
