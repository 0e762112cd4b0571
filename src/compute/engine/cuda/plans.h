#pragma once

#include <optional>
#include <vector>

#include "compute/engine/device.h"

namespace dyno::cuda {

// As it is made, it is the heuristic.
struct GpuPlan : DevicePlan {
  std::optional<bool> uses_blas{};
  int algorithm = 0;
  int tuned_tokens = 0;  // For another count, cuBLASLt suggests other algorithms.
  int split = 0;         // Warps that share a row; with 0, by how many the GPU holds.
  // Of the second cache. A quarter of an H100's is 4 us of reading, about the pause between
  // products.
  int prefetch_percent = 25;
  std::optional<bool> groups_by_expert{};
  int partition = 0;  // With 0, the fewest parts that fill the GPU.
  int split_threshold = 256;

  bool wants_blas(int tokens, bool is_quantized) const;
  bool wants_groups(int slots, int experts) const;
};

const GpuPlan& gpu_plan(const DevicePlan* plan);

// The heuristic first.
std::vector<Plan> candidate_plans(const Request& request, Breadth breadth);

// Nothing for a plan that is not among the request's candidates.
std::optional<GpuPlan> read_plan(const Request& request, const Plan& plan);

}  // namespace dyno::cuda
