#include "compute/engine/cpu/feed_forward.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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
  choices_.resize(static_cast<size_t>(tokens) * active);
  workers_.pool().for_each(tokens, [&](int64_t token, int /*thread*/) {
    float* logits = &router_logits_[token * router.rows];
    const std::span<Choice> chosen(&choices_[token * active], static_cast<size_t>(active));
    const float largest = *std::max_element(logits, logits + router.rows);
    float total = 0;
    for (Choice& choice : chosen) {
      float* best = std::max_element(logits, logits + router.rows);
      choice = {static_cast<int>(best - logits), std::exp(*best - largest), 0};
      total += choice.weight;
      *best = -HUGE_VALF;
    }
    for (Choice& choice : chosen) choice.weight /= total;
  });
}

void FeedForwardRunner::assign_slots(int experts) {
  first_slots_.assign(static_cast<size_t>(experts) + 1, 0);
  for (Choice& choice : choices_) choice.slot = first_slots_[choice.expert + 1]++;
  std::partial_sum(first_slots_.begin(), first_slots_.end(), first_slots_.begin());
  for (Choice& choice : choices_) choice.slot += first_slots_[choice.expert];
}

const uint8_t* const* FeedForwardRunner::gather(const PackedMatrix& matrix, int active,
                                                std::vector<const uint8_t*>& by_slot) {
  const uint8_t* const* by_token = inputs_.rows_for(matrix);
  by_slot.resize(choices_.size());
  for (size_t index = 0; index < choices_.size(); ++index) {
    by_slot[choices_[index].slot] = by_token[index / active];
  }
  return by_slot.data();
}

void FeedForwardRunner::run_experts(int tokens, const FeedForward& weights, const Output& output,
                                    const CpuPlan& plan) {
  const PackedMatrix& gate = packed(weights.gate.matrix);
  const PackedMatrix& up = packed(weights.up.matrix);
  const PackedMatrix& down = packed(weights.down.matrix);
  const int active = weights.active_experts;
  choose_experts(tokens, weights);
  assign_slots(weights.router.matrix->rows);
  workers_.end_of(Operation::kRouter);
  const auto for_each_busy_expert = [&](auto make_matmul) {
    for (int expert = 0; expert < weights.router.matrix->rows; ++expert) {
      const int end = first_slots_[expert + 1];
      const int together = plan.groups_by_expert ? end - first_slots_[expert] : 1;
      for (int slot = first_slots_[expert]; slot < end; slot += together) {
        Matmul matmul = make_matmul(int64_t{slot});
        matmul.expert = expert;
        matmul.tokens = together;
        batch_.add(matmul);
      }
    }
    batch_.run(plan);
  };

  const int slots = tokens * active;
  hidden_.reserve(int64_t{sizeof(float)} * slots * gate.rows);
  const uint8_t* const* gate_rows = gather(gate, active, gate_inputs_);
  const uint8_t* const* up_rows = gather(up, active, up_inputs_);
  for_each_busy_expert([&](int64_t slot) {
    return Matmul{.weights = {&gate, gate_rows + slot, weights.gate.bias},
                  .up = {&up, up_rows + slot, weights.up.bias},
                  .activation = weights.activation,
                  .outputs = hidden_.floats() + slot * gate.rows};
  });
  workers_.end_of(Operation::kGateAndUp);

  expert_outputs_.reserve(int64_t{sizeof(float)} * slots * down.rows);
  inputs_.reset({hidden_.floats(), slots});
  const uint8_t* const* down_rows = inputs_.rows_for(down);
  for_each_busy_expert([&](int64_t slot) {
    return Matmul{.weights = {&down, down_rows + slot, weights.down.bias},
                  .outputs = expert_outputs_.floats() + slot * down.rows};
  });

  workers_.pool().for_each(tokens, [&](int64_t token, int /*thread*/) {
    float* sums = output.values + token * down.rows;
    if (!output.accumulate) std::fill_n(sums, down.rows, 0.0F);
    for (int turn = 0; turn < active; ++turn) {
      const Choice& choice = choices_[token * active + turn];
      workers_.kernels().row.add_scaled(sums,
                                        expert_outputs_.floats() + int64_t{choice.slot} * down.rows,
                                        choice.weight, down.rows);
    }
  });
}

}  // namespace dyno::cpu
