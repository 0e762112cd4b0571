#include "compute/ops/plans.h"

#include <climits>

namespace dyno::cpu {
namespace {

constexpr int kMaxPlanPositions = 1 << 24;

// Reads a plan's parameters, and checks that each is in range and that none is left unread.
class ParameterReader {
 public:
  explicit ParameterReader(const Plan& plan) : unread_(plan.parameters) {}

  void read(const char* name, int minimum, int maximum, int& target, int step = 1) {
    const auto entry = unread_.extract(name);
    is_valid_ = is_valid_ && entry && entry.mapped() >= minimum && entry.mapped() <= maximum &&
                entry.mapped() % step == 0;
    if (is_valid_) target = static_cast<int>(entry.mapped());
  }

  void read_streaming(CpuPlan& plan) {
    read("prefetch", 0, 1 << 16, plan.tiling.prefetch_bytes);
    if (unread_.contains("striped")) read("striped", 0, 1, plan.tiling.striped);
  }
  void read_tasks(CpuPlan& plan) { read("tasks", 1, 1 << 12, plan.tasks_per_thread); }
  void read_tiles(CpuPlan& plan) {
    read("slab", kSlabColumnStep, 1 << 16, plan.tiling.slab_columns, kSlabColumnStep);
    read("tile", 1, 64, plan.tiling.tile_tokens);
  }

  void read_head_parts(CpuPlan& plan) {
    if (unread_.contains("parts")) read("parts", 0, 64, plan.head_parts);
  }

  bool is_complete() const { return is_valid_ && unread_.empty(); }

 private:
  std::map<std::string, int64_t> unread_;
  bool is_valid_ = true;
};

}  // namespace

MatmulTiling CpuPlan::tiling_for(const MatrixKernels& kernels) const {
  MatmulTiling chosen = kernels.default_tiling;
  for (const auto number :
       {&MatmulTiling::streamed_tokens, &MatmulTiling::prefetch_bytes, &MatmulTiling::slab_columns,
        &MatmulTiling::tile_tokens, &MatmulTiling::striped}) {
    if (tiling.*number >= 0) chosen.*number = tiling.*number;
  }
  return chosen;
}

const CpuPlan& cpu_plan(const DevicePlan* plan) {
  static constexpr CpuPlan kHeuristic{};
  return plan == nullptr ? kHeuristic : *static_cast<const CpuPlan*>(plan);
}

std::optional<CpuPlan> read_plan(const Request& request, const Plan& plan) {
  const bool is_dense = std::holds_alternative<DenseRequest>(request);
  const bool is_experts = std::holds_alternative<ExpertsRequest>(request);
  const bool is_attention = std::holds_alternative<AttentionRequest>(request);
  const bool is_delta_net = std::holds_alternative<DeltaNetRequest>(request);
  CpuPlan own;
  ParameterReader reader(plan);
  if ((is_dense && plan.name == "streamed") || (is_experts && plan.name == "per-token")) {
    own.tiling.streamed_tokens = INT_MAX;
    own.groups_by_expert = false;
    reader.read_streaming(own);
    reader.read_tasks(own);
  } else if (is_dense && plan.name == "tiled") {
    own.tiling.streamed_tokens = 0;
    reader.read_tiles(own);
    reader.read("block", 1, kMaxTaskTokens, own.task_tokens);
    reader.read_tasks(own);
  } else if (is_experts && plan.name == "grouped") {
    reader.read("stream", 0, kMaxTaskTokens, own.tiling.streamed_tokens);
    reader.read_streaming(own);
    reader.read_tiles(own);
    reader.read_tasks(own);
  } else if (is_attention && plan.name == "split-kv") {
    reader.read("partition", 0, kMaxPlanPositions, own.partition, kCacheBlockPositions);
    reader.read("threshold", 0, kMaxPlanPositions, own.split_threshold);
  } else if (is_attention && plan.name == "direct") {
    own.split_threshold = INT_MAX;
  } else if (is_delta_net && plan.name == "chunked") {
    own.min_chunked_tokens = 0;
    reader.read("chunk", kDeltaChunkStep, kMaxDeltaChunk, own.chunk_tokens, kDeltaChunkStep);
    reader.read_head_parts(own);
  } else if (is_delta_net && plan.name == "per-token") {
    own.chunk_tokens = 0;
    reader.read_head_parts(own);
  } else {
    return std::nullopt;
  }
  return reader.is_complete() ? std::optional(own) : std::nullopt;
}

}  // namespace dyno::cpu
