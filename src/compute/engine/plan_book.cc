#include "compute/engine/plan_book.h"

namespace dyno {

const DevicePlan* PlanBook::plan_of(const std::optional<Request>& request) {
  if (!request || !choose_) return nullptr;
  const auto [entry, is_new] = by_request_.try_emplace(*request);
  if (is_new) entry->second = choose_(*request);
  return entry->second;
}

const std::vector<PlanBook::Layer>& PlanBook::layers(Phase phase, int tokens) {
  std::vector<Layer>& plans = by_pass_[{phase, bucket_tokens(tokens)}];
  for (int layer = static_cast<int>(plans.size()); layer < layers_; ++layer) {
    const auto [inputs, attention, output, ffn, parallel] =
        requests_.of_layer(layer, phase, tokens);
    plans.push_back({plan_of(inputs),
                     plan_of(attention),
                     plan_of(output),
                     {plan_of(ffn.gate_and_up), plan_of(ffn.down)},
                     {plan_of(parallel.gate_and_up), plan_of(parallel.down)}});
  }
  return plans;
}

}  // namespace dyno
