#include "plugin/profile_plans.h"

#include <algorithm>

#include "base/text.h"

namespace dyno::plugin {
namespace {

// Matrices that our engine runs together. The first gives the step its format.
struct Step {
  std::optional<DenseRole> role;  // None for experts.
  std::array<std::string_view, 3> matrices;
};
constexpr Step kSteps[] = {{DenseRole::kAttentionQkv, {"attn_q", "attn_k", "attn_v"}},
                           {DenseRole::kAttentionOutput, {"attn_output"}},
                           {DenseRole::kGateAndUp, {"ffn_gate", "ffn_up"}},
                           {DenseRole::kDown, {"ffn_down"}},
                           {DenseRole::kOutputHead, {"output"}},
                           {DenseRole::kOutputHead, {"token_embd"}},
                           {std::nullopt, {"ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"}}};

}  // namespace

std::optional<Request> request_for(std::string_view name,
                                   const std::map<std::string, Tensor>& shapes) {
  constexpr std::string_view kSuffix = ".weight";
  if (!name.ends_with(kSuffix)) return std::nullopt;
  name.remove_suffix(kSuffix.size());
  const std::string_view layer = name.substr(0, name.rfind('.') + 1);
  const auto* step = std::find_if(std::begin(kSteps), std::end(kSteps), [&](const Step& known) {
    return std::count(known.matrices.begin(), known.matrices.end(), name.substr(layer.size())) > 0;
  });
  if (step == std::end(kSteps)) return std::nullopt;
  const auto find = [&](std::string_view matrix) {
    return shapes.find(std::string(layer).append(matrix).append(kSuffix));
  };
  const auto first = find(step->matrices.front());
  if (first == shapes.end()) return std::nullopt;
  const auto size = [&](int index) { return static_cast<int>(first->second.shape[index]); };
  const std::string format = to_lower(type_name(first->second.type));
  if (!step->role) {
    return ExpertsRequest{
        .experts = size(2), .hidden_width = size(0), .expert_width = size(1), .storage = format};
  }
  int outputs = 0;
  for (const std::string_view matrix : step->matrices) {
    if (const auto found = find(matrix); found != shapes.end()) {
      outputs += static_cast<int>(found->second.shape[1]);
    }
  }
  return DenseRequest{Phase::kDecode, *step->role, 1, size(0), outputs, format};
}

ProfilePlans::ProfilePlans(const DeviceIdentity& device, const Path& folder)
    : tuner_(device, {.mode = TuningMode::kCached, .folder = folder}) {}

const cpu::CpuPlan* ProfilePlans::find(Request request, int tokens, int active_experts) {
  if (auto* experts = std::get_if<ExpertsRequest>(&request)) {
    experts->tokens = bucket_tokens(tokens);
    experts->active_experts = active_experts;
  } else {
    std::get<DenseRequest>(request).tokens = bucket_tokens(tokens);
  }
  const auto [entry, is_new] = by_request_.try_emplace(request);
  if (is_new) entry->second = stored_plan(request);
  return entry->second ? &*entry->second : nullptr;
}

// A product shows neither its phase nor the activation that follows it, so any will do.
std::optional<cpu::CpuPlan> ProfilePlans::stored_plan(Request request) const {
  for (const Phase phase : {Phase::kDecode, Phase::kPrefill}) {
    for (const ExpertActivation activation :
         {ExpertActivation::kSilu, ExpertActivation::kGeluTanh, ExpertActivation::kClampedSwiglu}) {
      if (auto* experts = std::get_if<ExpertsRequest>(&request)) {
        experts->phase = phase;
        experts->activation = activation;
      } else {
        std::get<DenseRequest>(request).phase = phase;
      }
      if (const auto found = tuner_.finding(request)) return cpu::read_plan(request, found->winner);
    }
  }
  return std::nullopt;
}

}  // namespace dyno::plugin
