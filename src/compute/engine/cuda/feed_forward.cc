#include "compute/engine/cuda/feed_forward.h"

#include <bit>

#include "compute/engine/cuda/row_steps.h"
#include "compute/engine/layers/residual_stream.h"

namespace dyno::cuda {

void FeedForwardRunner::run(const Input& input, const FeedForward& weights, const Output& output,
                            const FeedForwardPlans& plans) {
  const int width = weights.gate.matrix->columns;
  const int tokens = input.tokens;
  inputs_.reset(rows_of(input.values, width, input.norm), tokens);
  if (weights.router.matrix == nullptr) {
    return run_gated({&inputs_, tokens}, weights, output, plans);
  }

  const SharedExpert& shared = weights.shared;
  float* shared_logits = shared.router.matrix == nullptr ? nullptr : shared_logits_.reserve(tokens);
  const RouteArguments routes = route(input, weights, shared_logits);
  MatmulInputs routed{&inputs_,
                      tokens * routes.active,
                      {.experts = routes.slot_experts, .slots_per_input = routes.active}};
  const GpuPlan& plan = gpu_plan(plans.gate_and_up);
  if (plan.wants_groups(tokens, routes.active, routes.experts)) {
    group_by_expert(routes.experts, plan, routed);
  }
  queue_.end_of(Operation::kRouter);
  float* slot_outputs = slot_outputs_.reserve(int64_t{routed.slots} * width);
  run_gated(routed, weights, {slot_outputs}, {plans.gate_and_up, plans.gate_and_up});
  float* shared_outputs = nullptr;
  if (shared.gate.matrix != nullptr) {
    shared_outputs = shared_outputs_.reserve(int64_t{tokens} * width);
    run_gated({&inputs_, tokens}, {shared.gate, shared.up, shared.down, weights.activation},
              {shared_outputs}, {});
  }
  const auto kernel = mix_kernel();
  queue_.launch(kernel, {tokens, divide_up(width, kernel.threads)},
                {slot_outputs, routes.slot_weights, routes.active, width, output.values,
                 output.accumulate, shared_outputs, shared_logits});
}

// The activation function has no launch of its own. It ends the GEMV of the gates and ups, or else
// is part of preparing the input of the down projection.
void FeedForwardRunner::run_gated(const MatmulInputs& inputs, const FeedForward& weights,
                                  const Output& output, const FeedForwardPlans& plans) {
  const int width = weights.gate.matrix->rows;
  float* gates = gates_.reserve(int64_t{inputs.slots} * width);
  float* ups = ups_.reserve(int64_t{inputs.slots} * width);
  RowArguments product = rows_of(ups, width);
  product.gates = gates;
  product.gate_stride = width;
  product.activation = weights.activation;
  hidden_.reset(product, inputs.slots);
  const Projection both[] = {projection_to(gates, weights.gate), projection_to(ups, weights.up)};
  const GpuPlan& plan = gpu_plan(plans.gate_and_up);
  if (on_gpu(weights.gate.matrix).encoding.is_integer() &&
      on_gpu(weights.down.matrix).encoding.is_integer() &&
      matmuls_.can_finish(inputs, both, plan)) {
    matmuls_.run_vector(inputs, both, plan, {hidden_.claim_bytes(), weights.activation});
  } else {
    matmuls_.run(inputs, both, plan);
  }
  queue_.end_of(Operation::kGateAndUp);
  const Projection down[] = {projection_to(output.values, weights.down, output.accumulate)};
  matmuls_.run(inputs.followed_by(hidden_), down, gpu_plan(plans.down));
}

RouteArguments FeedForwardRunner::route(const Input& input, const FeedForward& weights,
                                        float* shared_logits) {
  const GpuMatrix& router = on_gpu(weights.router.matrix);
  const int tokens = input.tokens;
  const int64_t slots = int64_t{tokens} * weights.active_experts;
  float* scores = scores_.reserve(int64_t{tokens} * router.rows);
  const bool is_sigmoid = weights.routing.scoring == RouterScoring::kSigmoid;
  const RouteArguments routes{.scores = scores,
                              .experts = router.rows,
                              .active = weights.active_experts,
                              .is_sigmoid = is_sigmoid,
                              .biases = is_sigmoid ? weights.routing.selection_biases : nullptr,
                              .normalizes = !is_sigmoid || weights.routing.normalizes,
                              .scale = weights.routing.scale,
                              .slot_experts = slot_experts_.reserve(slots),
                              .slot_weights = slot_weights_.reserve(slots)};
  MatmulInputs inputs{&inputs_, tokens};
  const bool has_floats = !router.encoding.is_integer();
  if (weights.router_norm.weights != nullptr) {
    router_inputs_.reset(rows_of(input.values, router.columns, weights.router_norm), tokens);
    inputs.rows = &router_inputs_;
  } else if (has_floats && on_gpu(weights.gate.matrix).encoding.is_integer()) {
    inputs_.prepare_floats_and_bytes();
  }
  const Projection both[] = {projection_to(scores, weights.router),
                             projection_to(shared_logits, weights.shared.router)};
  const auto routers = std::span(both).first(shared_logits == nullptr ? 1 : 2);
  if (has_floats && matmuls_.can_finish(inputs, routers, {})) {
    matmuls_.run_vector(inputs, routers, {}, {.route = routes});
  } else {
    matmuls_.run(inputs, routers, {});
    queue_.launch(with_room_for(routes, route_kernel()), {tokens}, routes);
  }
  return routes;
}

void FeedForwardRunner::group_by_expert(int experts, const GpuPlan& plan, MatmulInputs& routed) {
  const int size = plan.tile_of_experts(routed.slots, experts);
  // Each expert's last group may be short.
  routed.groups = std::min(routed.slots, routed.slots / size + experts);
  const GroupArguments task{.slot_experts = routed.routing.experts,
                            .slots = routed.slots,
                            .experts = experts,
                            .group_shift = std::countr_zero(static_cast<unsigned>(size)),
                            .sorted_slots = sorted_slots_.reserve(routed.slots),
                            .groups = groups_.reserve(routed.groups),
                            .max_groups = routed.groups};
  queue_.launch(group_kernel(experts), {}, task);
  routed.routing.groups = task.groups;
  routed.routing.sorted_slots = task.sorted_slots;
  routed.routing.group_size = size;
}

}  // namespace dyno::cuda
