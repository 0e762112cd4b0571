#pragma once

#include <optional>
#include <vector>

#include "compute/engine/cuda/gpus.h"
#include "compute/engine/device.h"
#include "compute/kernels/cuda/weight_layout.h"

namespace dyno::cuda {

enum class MatmulKernel { kVector, kTiles, kBlas };

// Whether cuBLASLt has tensor-core instructions that our tile kernel lacks, as on an H100.
bool has_fast_blas(const GpuFacts& gpu);

// A default-constructed plan is the heuristic.
struct GpuPlan : DevicePlan {
  std::optional<MatmulKernel> kernel{};
  int algorithm = 0;
  // `algorithm` holds only for this token count, because cuBLASLt's suggestions depend on it.
  int tuned_tokens = 0;
  // This many warps share a row. With 0, the number follows from how many warps the GPU holds.
  int split = 0;
  // Prefetching may fill this share of L2. A quarter of an H100's L2 takes 4 us to read, which is
  // about the pause between matmuls.
  int prefetch_percent = 25;
  int tile = 0;   // A tile has this many tokens. With 0, that follows from the number of tokens.
  int parts = 0;  // Split-K makes this many parts. With 0, it makes those that end soonest.
  std::optional<bool> groups_by_expert{};
  int partition = 0;  // With 0, split-KV uses the parts that end soonest.
  int split_threshold = 256;

  MatmulKernel kernel_for(const GpuFacts& gpu, int tokens, Encoding encoding) const;
  int tile_of(int tokens) const;
  bool wants_groups(int tokens, int active_experts, int experts) const;
  int tile_of_experts(int slots, int experts) const;
};

const GpuPlan& gpu_plan(const DevicePlan* plan);

// The first candidate is the heuristic.
std::vector<Plan> candidate_plans(const GpuFacts& gpu, const Request& request, Breadth breadth);

// Returns nothing for a plan that is not among the request's candidates.
std::optional<GpuPlan> read_plan(const GpuFacts& gpu, const Request& request, const Plan& plan);

}  // namespace dyno::cuda
