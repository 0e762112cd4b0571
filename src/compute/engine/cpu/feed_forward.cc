#include "compute/engine/cpu/feed_forward.h"

#include <algorithm>

#include "compute/ops/routing.h"
#include "compute/ops/row_steps.h"

namespace dyno::cpu {
namespace {

Operand operand_of(const Linear& linear, const uint8_t* const* inputs) {
  return {&packed(linear.matrix), inputs, linear.bias, linear.scales};
}

Operand operand_of(const Linear& linear, PreparedInputs& inputs) {
  return operand_of(linear, inputs.rows_for(packed(linear.matrix)));
}

}  // namespace

void FeedForwardRunner::run(const Input& input, const FeedForward& weights, const Output& output,
                            const FeedForwardPlans& plans) {
  if (weights.router.matrix != nullptr) {
    return run_experts(input, weights, output, cpu_plan(plans.gate_and_up));
  }
  inputs_.reset(input);
  run_dense(input.tokens, weights, output, plans);
}

void FeedForwardRunner::add_gate_and_up(int tokens, const Linear& gate, const Linear& up,
                                        GateActivation activation) {
  hidden_.reserve(int64_t{sizeof(float)} * tokens * gate.matrix->rows);
  hidden_inputs_.reset({hidden_.floats(), tokens});
  batch_.add({.weights = operand_of(gate, inputs_),
              .up = operand_of(up, inputs_),
              .activation = activation,
              .tokens = tokens,
              .outputs = hidden_.floats()});
}

void FeedForwardRunner::run_dense(int tokens, const FeedForward& weights, const Output& output,
                                  const FeedForwardPlans& plans) {
  add_gate_and_up(tokens, weights.gate, weights.up, weights.activation);
  batch_.run(cpu_plan(plans.gate_and_up));
  workers_.end_of(Operation::kGateAndUp);
  batch_.add({.weights = operand_of(weights.down, hidden_inputs_),
              .tokens = tokens,
              .outputs = output.values,
              .accumulate = output.accumulate});
  batch_.run(cpu_plan(plans.down));
}

void FeedForwardRunner::choose_experts(int tokens, const FeedForward& weights) {
  const auto experts = static_cast<size_t>(weights.router.matrix->rows);
  const auto active = static_cast<size_t>(weights.active_experts);
  router_logits_.resize(tokens * experts);
  batch_.add({.weights = operand_of(weights.router, inputs_),
              .tokens = tokens,
              .outputs = router_logits_.data()});
  if (weights.shared.router.matrix != nullptr) {
    shared_logits_.resize(static_cast<size_t>(tokens));
    batch_.add({.weights = operand_of(weights.shared.router, inputs_),
                .tokens = tokens,
                .outputs = shared_logits_.data()});
  }
  batch_.run(cpu_plan(nullptr));
  routes_.resize(tokens * active);
  route_weights_.resize(routes_.size());
  workers_.pool().for_each(tokens, [&](int64_t token, int /*thread*/) {
    route_token(std::span(router_logits_).subspan(token * experts, experts), weights.routing,
                std::span(routes_).subspan(token * active, active),
                std::span(route_weights_).subspan(token * active, active));
  });
  scheduler_.assign(routes_, weights.router.matrix->rows);
}

const uint8_t* const* FeedForwardRunner::gather(const PackedMatrix& matrix, int active,
                                                std::vector<const uint8_t*>& by_slot) {
  const uint8_t* const* by_token = inputs_.rows_for(matrix);
  by_slot.resize(routes_.size());
  scheduler_.arrange(by_slot.data(), [&](int64_t route) { return by_token[route / active]; });
  return by_slot.data();
}

// A shared expert joins the routed ones in both batches, and so costs no barrier of its own.
void FeedForwardRunner::run_experts(const Input& input, const FeedForward& weights,
                                    const Output& output, const CpuPlan& plan) {
  const int tokens = input.tokens;
  const int active = weights.active_experts;
  const bool has_router_norm = weights.router_norm.weights != nullptr;
  inputs_.reset({input.values, tokens, has_router_norm ? weights.router_norm : input.norm});
  choose_experts(tokens, weights);
  if (has_router_norm) inputs_.reset(input);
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

  const SharedExpert& shared = weights.shared;
  const bool has_shared = shared.gate.matrix != nullptr;
  const int slots = tokens * active;
  const int64_t width = weights.gate.matrix->rows;
  expert_hidden_.reserve(int64_t{sizeof(float)} * slots * width);
  const uint8_t* const* gate_rows = gather(packed(weights.gate.matrix), active, gate_inputs_);
  const uint8_t* const* up_rows = gather(packed(weights.up.matrix), active, up_inputs_);
  if (has_shared) add_gate_and_up(tokens, shared.gate, shared.up, weights.activation);
  multiply_by_experts([&](int64_t slot) {
    return Matmul{.weights = operand_of(weights.gate, gate_rows + slot),
                  .up = operand_of(weights.up, up_rows + slot),
                  .activation = weights.activation,
                  .outputs = expert_hidden_.floats() + slot * width};
  });
  workers_.end_of(Operation::kGateAndUp);

  const int64_t size = weights.down.matrix->rows;
  expert_outputs_.reserve(int64_t{sizeof(float)} * (slots + (has_shared ? tokens : 0)) * size);
  inputs_.reset({expert_hidden_.floats(), slots});
  const uint8_t* const* down_rows = inputs_.rows_for(packed(weights.down.matrix));
  if (has_shared) {
    batch_.add({.weights = operand_of(shared.down, hidden_inputs_),
                .tokens = tokens,
                .outputs = expert_outputs_.floats() + slots * size});
  }
  multiply_by_experts([&](int64_t slot) {
    return Matmul{.weights = operand_of(weights.down, down_rows + slot),
                  .outputs = expert_outputs_.floats() + slot * size};
  });
  mix(tokens, weights, output);
}

void FeedForwardRunner::mix(int tokens, const FeedForward& weights, const Output& output) {
  const int size = weights.down.matrix->rows;
  const int active = weights.active_experts;
  const auto sum = [&](int64_t token, int first, int count, int /*thread*/) {
    float* sums = output.values + token * size + first;
    const auto add = [&](int64_t slot, float weight) {
      workers_.kernels().row.add_scaled(sums, expert_outputs_.floats() + slot * size + first,
                                        weight, count);
    };
    if (!output.accumulate) std::fill_n(sums, count, 0.0F);
    for (int64_t route = token * active; route < (token + 1) * active; ++route) {
      add(scheduler_.slot_of(route), route_weights_[route]);
    }
    if (weights.shared.gate.matrix == nullptr) return;
    add(scheduler_.slots() + token,
        weights.shared.router.matrix == nullptr ? 1 : sigmoid_of(shared_logits_[token]));
  };
  for_each_column_range(workers_, tokens, size, int64_t{active} * size, sum);
}

}  // namespace dyno::cpu
