#include "engine/cpu/feed_forward.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dyno::cpu {

void FeedForwardRunner::run(const Input& input, const FeedForward& weights, float* sums) {
  inputs_.reset(input);
  if (weights.router == nullptr) return run_dense(input.tokens, weights, sums);
  run_experts(input.tokens, weights, sums);
}

void FeedForwardRunner::run_dense(int tokens, const FeedForward& weights, float* sums) {
  const PackedMatrix& gate = packed(weights.gate);
  const PackedMatrix& up = packed(weights.up);
  const PackedMatrix& down = packed(weights.down);
  hidden_.reserve(int64_t{sizeof(float)} * tokens * gate.rows);
  batch_.add({.weights = {&gate, inputs_.rows_for(gate)},
              .up = {&up, inputs_.rows_for(up)},
              .activation = weights.activation,
              .tokens = tokens,
              .outputs = hidden_.floats()});
  batch_.run();
  workers_.end_of(Operation::kGateAndUp);
  inputs_.reset({hidden_.floats(), tokens});
  batch_.add({.weights = {&down, inputs_.rows_for(down)},
              .tokens = tokens,
              .outputs = sums,
              .accumulate = true});
  batch_.run();
}

void FeedForwardRunner::choose_experts(int tokens, const FeedForward& weights) {
  const PackedMatrix& router = packed(weights.router);
  const int active = weights.active_experts;
  router_logits_.resize(static_cast<size_t>(tokens) * router.rows);
  batch_.add({.weights = {&router, inputs_.rows_for(router)},
              .tokens = tokens,
              .outputs = router_logits_.data()});
  batch_.run();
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

void FeedForwardRunner::run_experts(int tokens, const FeedForward& weights, float* sums) {
  const PackedMatrix& gate = packed(weights.gate);
  const PackedMatrix& up = packed(weights.up);
  const PackedMatrix& down = packed(weights.down);
  const int active = weights.active_experts;
  choose_experts(tokens, weights);
  assign_slots(weights.router->rows);
  workers_.end_of(Operation::kRouter);
  const auto for_each_busy_expert = [&](auto make_product) {
    for (int expert = 0; expert < weights.router->rows; ++expert) {
      Product product = make_product(int64_t{first_slots_[expert]});
      product.expert = expert;
      product.tokens = first_slots_[expert + 1] - first_slots_[expert];
      if (product.tokens > 0) batch_.add(product);
    }
    batch_.run();
  };

  const int slots = tokens * active;
  hidden_.reserve(int64_t{sizeof(float)} * slots * gate.rows);
  const uint8_t* const* gate_rows = gather(gate, active, gate_inputs_);
  const uint8_t* const* up_rows = gather(up, active, up_inputs_);
  for_each_busy_expert([&](int64_t slot) {
    return Product{.weights = {&gate, gate_rows + slot},
                   .up = {&up, up_rows + slot},
                   .activation = weights.activation,
                   .outputs = hidden_.floats() + slot * gate.rows};
  });
  workers_.end_of(Operation::kGateAndUp);

  expert_outputs_.reserve(int64_t{sizeof(float)} * slots * down.rows);
  inputs_.reset({hidden_.floats(), slots});
  const uint8_t* const* down_rows = inputs_.rows_for(down);
  for_each_busy_expert([&](int64_t slot) {
    return Product{.weights = {&down, down_rows + slot},
                   .outputs = expert_outputs_.floats() + slot * down.rows};
  });

  workers_.pool().for_each(tokens, [&](int64_t token, int /*thread*/) {
    for (int turn = 0; turn < active; ++turn) {
      const Choice& choice = choices_[token * active + turn];
      workers_.kernels().row.add_scaled(sums + token * down.rows,
                                        expert_outputs_.floats() + int64_t{choice.slot} * down.rows,
                                        choice.weight, down.rows);
    }
  });
}

}  // namespace dyno::cpu
