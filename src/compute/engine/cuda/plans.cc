#include "compute/engine/cuda/plans.h"

#include <algorithm>

#include "compute/engine/cuda/blas.h"

namespace dyno::cuda {
namespace {

// With more tokens than this, the tensor cores beat the GEMV kernel for any weight type.
constexpr int kMaxVectorTokens = 64;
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

std::vector<Plan> plans_for(const DenseRequest& dense, bool is_exhaustive) {
  const std::optional<TensorType> type = find_weight_type(dense.weight_format);
  // Only the first algorithm is tried for QKV. It is three calls whose sizes the request does not
  // give, and cuBLASLt's suggestions for one size say nothing about another.
  const int algorithms =
      dense.role == DenseRole::kAttentionQkv ? 1 : Blas::kMaxAlgorithms / (is_exhaustive ? 1 : 2);
  std::vector<Plan> plans(static_cast<size_t>(algorithms));
  for (int algorithm = 0; algorithm < algorithms; ++algorithm) {
    plans[algorithm] = {"cublaslt", {{"algorithm", algorithm}}};
  }
  if (dense.tokens <= kMaxVectorTokens) add_vector_plans(is_exhaustive, plans);
  if (!kHeuristic.wants_blas(dense.tokens, type && is_quantized(*type))) {
    std::rotate(plans.begin(), plans.begin() + algorithms, plans.end());
  }
  return plans;
}

std::vector<Plan> plans_for(const AttentionRequest& attention, bool is_exhaustive) {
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

std::vector<Plan> plans_for(const ExpertsRequest& experts, bool /*is_exhaustive*/) {
  const bool groups =
      kHeuristic.wants_groups(experts.tokens * experts.active_experts, experts.experts);
  std::vector<Plan> plans;
  for (const bool grouped : {groups, !groups}) {
    for (const int64_t split : {0, 1, 2, 4}) {
      plans.push_back({grouped ? "grouped" : "per-token", {{"split", split}}});
    }
  }
  return plans;
}

std::vector<Plan> plans_for(const DeltaNetRequest& /*delta*/, bool /*is_exhaustive*/) {
  return {};
}

std::vector<Plan> plans_for(const CustomRequest& /*custom*/, bool /*is_exhaustive*/) {
  return {};
}

}  // namespace

// cuBLASLt needs quantized weights expanded first, which moves as many bytes as several GEMV passes
// over them.
bool GpuPlan::wants_blas(int tokens, bool is_quantized) const {
  return uses_blas.value_or(tokens > (is_quantized ? 2 : 1) * kVectorTokens);
}

// Grouping costs a launch, and pays once experts have two tokens each.
bool GpuPlan::wants_groups(int slots, int experts) const {
  return groups_by_expert.value_or(slots >= 2 * experts);
}

const GpuPlan& gpu_plan(const DevicePlan* plan) {
  return plan == nullptr ? kHeuristic : *static_cast<const GpuPlan*>(plan);
}

std::vector<Plan> candidate_plans(const Request& request, Breadth breadth) {
  return std::visit(
      [&](const auto& own) { return plans_for(own, breadth == Breadth::kExhaustive); }, request);
}

std::optional<GpuPlan> read_plan(const Request& request, const Plan& plan) {
  const std::vector<Plan> known = candidate_plans(request, Breadth::kExhaustive);
  if (std::find(known.begin(), known.end(), plan) == known.end()) return std::nullopt;
  GpuPlan own;
  if (const auto* dense = std::get_if<DenseRequest>(&request)) {
    own.uses_blas = plan.name == "cublaslt";
    own.tuned_tokens = dense->tokens;
  }
  if (std::holds_alternative<ExpertsRequest>(request)) {
    own.groups_by_expert = plan.name == "grouped";
  }
  if (plan.name == "direct") own.split_threshold = INT_MAX;
  const std::pair<const char*, int*> numbers[] = {{"algorithm", &own.algorithm},
                                                  {"split", &own.split},
                                                  {"prefetch", &own.prefetch_percent},
                                                  {"partition", &own.partition},
                                                  {"threshold", &own.split_threshold}};
  for (const auto& [name, number] : numbers) {
    if (plan.parameters.contains(name)) *number = static_cast<int>(plan.parameters.at(name));
  }
  return own;
}

}  // namespace dyno::cuda
