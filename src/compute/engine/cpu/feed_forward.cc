#include "compute/engine/cpu/feed_forward.h"

#include <algorithm>
#include <cmath>

namespace dyno::cpu {

void FeedForwardRunner::run(const Input& input, const FeedForward& weights, const Output& output,
                            const FeedForwardPlans& plans) {
  inputs_.reset(input);
  if (weights.router.matrix == nullptr) return run_dense(input.tokens, weights, output, plans);
  run_experts(input.tokens, weights, output, cpu_plan(plans.gate_and_up));
}

void FeedForwardRunner::run_dense(int tokens, const FeedForward& weights, const Output& output,
                                  const FeedForwardPlans& plans) {
  const PackedMatrix& gate = packed(weights.gate.matrix);
  const PackedMatrix& up = packed(weights.up.matrix);
  const PackedMatrix& down = packed(weights.down.matrix);
  hidden_.reserve(int64_t{sizeof(float)} * tokens * gate.rows);
  batch_.add({.weights = {&gate, inputs_.rows_for(gate), weights.gate.bias},
              .up = {&up, inputs_.rows_for(up), weights.up.bias},
              .activation = weights.activation,
              .tokens = tokens,
              .outputs = hidden_.floats()});
  batch_.run(cpu_plan(plans.gate_and_up));
  workers_.end_of(Operation::kGateAndUp);
  inputs_.reset({hidden_.floats(), tokens});
  batch_.add({.weights = {&down, inputs_.rows_for(down), weights.down.bias},
              .tokens = tokens,
              .outputs = output.values,
              .accumulate = output.accumulate});
  batch_.run(cpu_plan(plans.down));
}

void FeedForwardRunner::choose_experts(int tokens, const FeedForward& weights) {
  const PackedMatrix& router = packed(weights.router.matrix);
  const int active = weights.active_experts;
  router_logits_.resize(static_cast<size_t>(tokens) * router.rows);
  batch_.add({.weights = {&router, inputs_.rows_for(router), weights.router.bias},
              .tokens = tokens,
              .outputs = router_logits_.data()});
  batch_.run(cpu_plan(nullptr));
  routes_.resize(static_cast<size_t>(tokens) * active);
  route_weights_.resize(routes_.size());
  workers_.pool().for_each(tokens, [&](int64_t token, int /*thread*/) {
    float* logits = &router_logits_[token * router.rows];
    const int64_t first = token * active;
    const float largest = *std::max_element(logits, logits + router.rows);
    float total = 0;
    for (int64_t route = first; route < first + active; ++route) {
      float* best = std::max_element(logits, logits + router.rows);
      routes_[route] = static_cast<int>(best - logits);
      route_weights_[route] = std::exp(*best - largest);
      total += route_weights_[route];
      *best = -HUGE_VALF;
    }
    for (int64_t route = first; route < first + active; ++route) route_weights_[route] /= total;
  });
}

const uint8_t* const* FeedForwardRunner::gather(const PackedMatrix& matrix, int active,
                                                std::vector<const uint8_t*>& by_slot) {
  const uint8_t* const* by_token = inputs_.rows_for(matrix);
  by_slot.resize(routes_.size());
  scheduler_.arrange(by_slot.data(), [&](int64_t route) { return by_token[route / active]; });
  return by_slot.data();
}

void FeedForwardRunner::run_experts(int tokens, const FeedForward& weights, const Output& output,
                                    const CpuPlan& plan) {
  const PackedMatrix& gate = packed(weights.gate.matrix);
  const PackedMatrix& up = packed(weights.up.matrix);
  const PackedMatrix& down = packed(weights.down.matrix);
  const int active = weights.active_experts;
  choose_experts(tokens, weights);
  scheduler_.assign(routes_, weights.router.matrix->rows);
  workers_.end_of(Operation::kRouter);
  const auto multiply_by_experts = [&](auto make_matmul) {
    scheduler_.for_each_group(plan, [&](const ExpertGroup& group) {
      Matmul matmul = make_matmul(int64_t{group.first_slot});
      matmul.expert = group.expert;
      matmul.tokens = group.tokens;
      batch_.add(matmul);
    });
    batch_.run(plan);
  };

  const int slots = tokens * active;
  hidden_.reserve(int64_t{sizeof(float)} * slots * gate.rows);
  const uint8_t* const* gate_rows = gather(gate, active, gate_inputs_);
  const uint8_t* const* up_rows = gather(up, active, up_inputs_);
  multiply_by_experts([&](int64_t slot) {
    return Matmul{.weights = {&gate, gate_rows + slot, weights.gate.bias},
                  .up = {&up, up_rows + slot, weights.up.bias},
                  .activation = weights.activation,
                  .outputs = hidden_.floats() + slot * gate.rows};
  });
  workers_.end_of(Operation::kGateAndUp);

  expert_outputs_.reserve(int64_t{sizeof(float)} * slots * down.rows);
  inputs_.reset({hidden_.floats(), slots});
  const uint8_t* const* down_rows = inputs_.rows_for(down);
  multiply_by_experts([&](int64_t slot) {
    return Matmul{.weights = {&down, down_rows + slot, weights.down.bias},
                  .outputs = expert_outputs_.floats() + slot * down.rows};
  });

  workers_.pool().for_each(tokens, [&](int64_t token, int /*thread*/) {
    float* sums = output.values + token * down.rows;
    if (!output.accumulate) std::fill_n(sums, down.rows, 0.0F);
    for (int64_t route = token * active; route < (token + 1) * active; ++route) {
      const int64_t slot = scheduler_.slot_of(route);
      workers_.kernels().row.add_scaled(sums, expert_outputs_.floats() + slot * down.rows,
                                        route_weights_[route], down.rows);
    }
  });
}

}  // namespace dyno::cpu
