#include "compute/engine/cpu/delta_net_candidates.h"

#include <algorithm>

#include "base/error.h"
#include "compute/ops/plans.h"

namespace dyno::cpu {
namespace {

bool has_delta_kernel(const DeltaNetRequest& delta) {
  const auto is_whole = [](int size) { return size > 0 && size % kRecurrentSizeStep == 0; };
  return is_whole(delta.key_size) && is_whole(delta.value_size) && delta.key_heads > 0 &&
         delta.value_heads > 0 && delta.value_heads % delta.key_heads == 0;
}

// Returns the ways through the tokens, the heuristic's first.
std::vector<Plan> delta_forms(const DeltaNetRequest& delta, Breadth breadth) {
  const Plan per_token{"per-token", {}};
  // In decode, each sequence has one token.
  if (delta.phase == Phase::kDecode || delta.tokens < kDeltaChunkStep) return {per_token};
  std::vector<Plan> forms;
  const auto add = [&](int chunk) {
    const Plan plan{"chunked",
                    {{"chunk", std::min(chunk, delta.tokens / kDeltaChunkStep * kDeltaChunkStep)}}};
    if (std::find(forms.begin(), forms.end(), plan) == forms.end()) forms.push_back(plan);
  };
  add(CpuPlan{}.chunk_tokens);
  const int step = breadth == Breadth::kExhaustive ? kDeltaChunkStep : 2 * kDeltaChunkStep;
  for (int chunk = step; chunk <= kMaxDeltaChunk; chunk += step) add(chunk);
  const bool is_heuristic = delta.tokens < CpuPlan{}.min_chunked_tokens;
  forms.insert(is_heuristic ? forms.begin() : forms.end(), per_token);
  return forms;
}

}  // namespace

std::vector<Plan> delta_net_candidates(const DeltaNetRequest& delta, Breadth breadth) {
  if (!has_delta_kernel(delta)) {
    throw Unavailable("the CPU kernels cannot run {}", describe(delta));
  }
  const std::vector<Plan> forms = delta_forms(delta, breadth);
  const bool is_exhaustive = breadth == Breadth::kExhaustive;
  const int max_parts = std::min(delta.value_size / kRecurrentSizeStep, is_exhaustive ? 8 : 2);
  // A plan without "parts" leaves them to the number of threads. They hardly depend on the form.
  std::vector<Plan> plans = forms;
  for (size_t form = 0; form < (is_exhaustive ? forms.size() : 1); ++form) {
    for (int parts = 0; parts <= max_parts; parts = std::max(1, 2 * parts)) {
      plans.emplace_back(forms[form]).parameters["parts"] = parts;
    }
  }
  return plans;
}

}  // namespace dyno::cpu
