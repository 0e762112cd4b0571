#pragma once

#include <optional>
#include <vector>

#include "compute/engine/device.h"

namespace dyno::cuda {

// A default-constructed plan is the heuristic.
struct GpuPlan : DevicePlan {
  std::optional<bool> uses_blas{};
  int algorithm = 0;
  // `algorithm` holds only for this token count, because cuBLASLt's suggestions depend on it.
  int tuned_tokens = 0;
  // This many warps share a row. With 0, the number follows from how many warps the GPU holds.
  int split = 0;
  // Prefetching may fill this share of L2. A quarter of an H100's L2 takes 4 us to read, which is
  // about the pause between matmuls.
  int prefetch_percent = 25;
  std::optional<bool> groups_by_expert{};
  int partition = 0;  // With 0, split-KV uses the fewest parts that fill the GPU.
  int split_threshold = 256;

  bool wants_blas(int tokens, bool is_quantized) const;
  bool wants_groups(int slots, int experts) const;
};

const GpuPlan& gpu_plan(const DevicePlan* plan);

// The first candidate is the heuristic.
std::vector<Plan> candidate_plans(const Request& request, Breadth breadth);

// Returns nothing for a plan that is not among the request's candidates.
std::optional<GpuPlan> read_plan(const Request& request, const Plan& plan);

}  // namespace dyno::cuda
