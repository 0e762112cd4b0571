#include "plugin/profile_plans.h"

namespace dyno::plugin {

ProfilePlans::ProfilePlans(TuningTarget target, const Path& folder)
    : target_(std::move(target)),
      tuner_(target_.identity, {.mode = TuningMode::kCached, .folder = folder}) {}

const ProfilePlans::Entry& ProfilePlans::find(Request request, int tokens, int active_experts) {
  if (auto* experts = std::get_if<ExpertsRequest>(&request)) {
    experts->tokens = bucket_tokens(tokens);
    experts->active_experts = active_experts;
  } else {
    std::get<DenseRequest>(request).tokens = bucket_tokens(tokens);
  }
  const auto [entry, is_new] = by_request_.try_emplace(request);
  if (is_new) entry->second = choose(request);
  return entry->second;
}

// A ggml matmul tells neither its phase nor the activation that follows it, so a plan that was
// measured for any of them is taken.
ProfilePlans::Entry ProfilePlans::choose(Request request) {
  for (const Phase phase : {Phase::kDecode, Phase::kPrefill}) {
    for (const ExpertActivation activation :
         {ExpertActivation::kSilu, ExpertActivation::kGeluTanh, ExpertActivation::kClampedSwiglu}) {
      if (auto* experts = std::get_if<ExpertsRequest>(&request)) {
        experts->phase = phase;
        experts->activation = activation;
      } else {
        std::get<DenseRequest>(request).phase = phase;
      }
      const std::optional<Finding> found = tuner_.finding(request);
      if (const auto plan = found ? cpu::read_plan(request, found->winner) : std::nullopt) {
        return {*plan, true};
      }
    }
  }
  if (!target_.can_run(request)) return {};
  return {cpu::read_plan(request, target_.lookup(tuner_, request).plan).value_or(cpu::CpuPlan{})};
}

}  // namespace dyno::plugin
