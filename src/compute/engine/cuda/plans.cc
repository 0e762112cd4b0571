#include "compute/engine/cuda/plans.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "compute/engine/cuda/blas.h"
#include "compute/engine/cuda/row_packer.h"

namespace dyno::cuda {
namespace {

// The GEMV kernel is not tried on more tokens than these. It reads floats once for every eight
// tokens, and integer codes once for each.
constexpr int kMaxVectorTokens = 64;
constexpr int kMaxIntegerVectorTokens = 4;
// From this many tokens on, expanding the weights is taken to be worth it for a fast cuBLASLt.
constexpr int kMinExpandedTokens = 256;
constexpr GpuPlan kHeuristic{};

using Numbers = std::vector<int64_t>;

void add_vector_plans(bool is_exhaustive, std::vector<Plan>& plans) {
  const auto add = [&](int64_t split, int64_t prefetch) {
    plans.push_back({"vector", {{"split", split}, {"prefetch", prefetch}}});
  };
  add(kHeuristic.split, kHeuristic.prefetch_percent);
  for (const int64_t split : {1, 2, 4}) {
    for (const int64_t prefetch :
         is_exhaustive ? Numbers{0, 6, 12, 25, 37, 50} : Numbers{0, 12, 25}) {
      add(split, prefetch);
    }
  }
}

void add_tile_plans(bool is_exhaustive, std::vector<Plan>& plans) {
  plans.push_back({"tiles", {{"tokens", kHeuristic.tile}, {"parts", kHeuristic.parts}}});
  for (const int64_t tokens : {kNarrowTile, kWideTile}) {
    for (const int64_t parts : is_exhaustive ? Numbers{0, 1, 2, 3, 4, 6, 8} : Numbers{0, 1, 4}) {
      plans.push_back({"tiles", {{"tokens", tokens}, {"parts", parts}}});
    }
  }
}

MatmulKernel kernel_of(const Plan& plan) {
  if (plan.name == "tiles") return MatmulKernel::kTiles;
  return plan.name == "cublaslt" ? MatmulKernel::kBlas : MatmulKernel::kVector;
}

std::vector<Plan> plans_for(const GpuFacts& gpu, const DenseRequest& dense, bool is_exhaustive) {
  const std::optional<TensorType> type = find_weight_type(dense.weight_format);
  // Only the first algorithm is tried for QKV. It is three calls whose sizes the request does not
  // give, and cuBLASLt's suggestions for one size say nothing about another.
  const int algorithms =
      dense.role == DenseRole::kAttentionQkv ? 1 : Blas::kMaxAlgorithms / (is_exhaustive ? 1 : 2);
  std::vector<Plan> plans(static_cast<size_t>(algorithms));
  for (int algorithm = 0; algorithm < algorithms; ++algorithm) {
    plans[algorithm] = {"cublaslt", {{"algorithm", algorithm}}};
  }
  const Encoding encoding = type ? encoding_of(*type) : Encoding{};
  if (dense.tokens <= (encoding.is_integer() ? kMaxIntegerVectorTokens : kMaxVectorTokens)) {
    add_vector_plans(is_exhaustive, plans);
  }
  if (encoding.is_integer() && dense.tokens > 1) add_tile_plans(is_exhaustive, plans);
  std::stable_partition(plans.begin(), plans.end(), [&](const Plan& plan) {
    return kernel_of(plan) == kHeuristic.kernel_for(gpu, dense.tokens, encoding);
  });
  return plans;
}

std::vector<Plan> plans_for(const GpuFacts& /*gpu*/, const AttentionRequest& attention,
                            bool is_exhaustive) {
  std::vector<Plan> plans;
  for (const int64_t partition :
       is_exhaustive ? Numbers{0, 64, 128, 256, 512, 1024, 2048} : Numbers{0, 128, 256, 512}) {
    for (const int64_t threshold :
         is_exhaustive ? Numbers{256, 128, 512, 1024, 2048} : Numbers{256, 128, 1024}) {
      if (std::max(partition, threshold) > attention.max_context) continue;
      plans.push_back({"split-kv", {{"partition", partition}, {"threshold", threshold}}});
    }
  }
  plans.push_back({"direct"});
  return plans;
}

std::vector<Plan> plans_for(const GpuFacts& /*gpu*/, const ExpertsRequest& experts,
                            bool /*is_exhaustive*/) {
  std::vector<Plan> plans;
  for (const int64_t split : {0, 1, 2, 4}) plans.push_back({"per-token", {{"split", split}}});
  const bool groups =
      kHeuristic.wants_groups(experts.tokens, experts.active_experts, experts.experts);
  const Plan grouped[] = {{"grouped", {{"tokens", 0}}},
                          {"grouped", {{"tokens", kNarrowTile}}},
                          {"grouped", {{"tokens", kWideTile}}}};
  plans.insert(groups ? plans.begin() : plans.end(), std::begin(grouped), std::end(grouped));
  return plans;
}

std::vector<Plan> plans_for(const GpuFacts& /*gpu*/, const DeltaNetRequest& /*delta*/,
                            bool /*is_exhaustive*/) {
  return {{"sequential"}};
}

std::vector<Plan> plans_for(const GpuFacts& /*gpu*/, const CustomRequest& /*custom*/,
                            bool /*is_exhaustive*/) {
  return {};
}

}  // namespace

bool has_fast_blas(const GpuFacts& gpu) {
  return gpu.capability >= 90 && gpu.capability < 120;
}

// A plan is chosen by the first of several matrices, and the others may have other encodings.
MatmulKernel GpuPlan::kernel_for(const GpuFacts& gpu, int tokens, Encoding encoding) const {
  using enum MatmulKernel;
  if (kernel == kBlas) return kBlas;
  if (!encoding.is_integer()) {
    // Expanding FP8 moves as many bytes as several GEMV passes over it.
    const int most =
        kernel == kVector ? kMaxVectorTokens : (encoding.is_plain() ? 1 : 2) * kVectorTokens;
    return tokens <= most ? kVector : kBlas;
  }
  if (tokens <= (kernel == kVector ? kMaxIntegerVectorTokens : 1)) return kVector;
  return !kernel && has_fast_blas(gpu) && tokens >= kMinExpandedTokens ? kBlas : kTiles;
}

// Two narrow tiles are still bound by memory.
int GpuPlan::tile_of(int tokens) const {
  if (tile > 0) return tile;
  return tokens <= 2 * kNarrowTile ? kNarrowTile : kWideTile;
}

// Grouping costs two launches. With as many slots as experts, it saves a third of the bytes.
bool GpuPlan::wants_groups(int tokens, int active_experts, int experts) const {
  return groups_by_expert.value_or(tokens > 1 && tokens * active_experts >= experts);
}

int GpuPlan::tile_of_experts(int slots, int experts) const {
  return tile_of(divide_up(slots, experts));
}

const GpuPlan& gpu_plan(const DevicePlan* plan) {
  return plan == nullptr ? kHeuristic : *static_cast<const GpuPlan*>(plan);
}

std::vector<Plan> candidate_plans(const GpuFacts& gpu, const Request& request, Breadth breadth) {
  return std::visit(
      [&](const auto& own) { return plans_for(gpu, own, breadth == Breadth::kExhaustive); },
      request);
}

std::optional<GpuPlan> read_plan(const GpuFacts& gpu, const Request& request, const Plan& plan) {
  const std::vector<Plan> known = candidate_plans(gpu, request, Breadth::kExhaustive);
  if (std::find(known.begin(), known.end(), plan) == known.end()) return std::nullopt;
  GpuPlan own;
  if (const auto* dense = std::get_if<DenseRequest>(&request)) {
    own.kernel = kernel_of(plan);
    own.tuned_tokens = dense->tokens;
  }
  if (std::holds_alternative<ExpertsRequest>(request)) {
    own.groups_by_expert = plan.name == "grouped";
  }
  if (plan.name == "direct") own.split_threshold = INT_MAX;
  const std::pair<const char*, int*> numbers[] = {{"algorithm", &own.algorithm},
                                                  {"split", &own.split},
                                                  {"prefetch", &own.prefetch_percent},
                                                  {"tokens", &own.tile},
                                                  {"parts", &own.parts},
                                                  {"partition", &own.partition},
                                                  {"threshold", &own.split_threshold}};
  for (const auto& [name, number] : numbers) {
    if (plan.parameters.contains(name)) *number = static_cast<int>(plan.parameters.at(name));
  }
  return own;
}

}  // namespace dyno::cuda
