#include "compute/engine/cuda/feed_forward.h"

#include "compute/engine/cuda/row_steps.h"

namespace dyno::cuda {

void FeedForwardRunner::run(const Input& input, const FeedForward& weights, const Output& output,
                            const FeedForwardPlans& plans) {
  require_plain_experts(weights);
  const int width = weights.gate.matrix->columns;
  const MatmulInputs inputs{rows_of(input.values, width, input.norm), input.tokens};
  if (weights.router.matrix == nullptr) return run_gated(inputs, weights, output, plans);
  const int64_t slots = int64_t{input.tokens} * weights.active_experts;
  float* slot_weights = slot_weights_.reserve(slots);
  float* slot_outputs = slot_outputs_.reserve(slots * width);
  run_gated(route(inputs, weights, gpu_plan(plans.gate_and_up), slot_weights), weights,
            {slot_outputs}, {plans.gate_and_up, plans.gate_and_up});
  const auto kernel = mix_kernel();
  queue_.launch(kernel, {input.tokens, divide_up(width, kernel.threads)},
                {slot_outputs, slot_weights, weights.active_experts, width, output.values,
                 output.accumulate});
}

// The gate's activation function is fused into preparing the input of the down projection, which
// saves a launch.
void FeedForwardRunner::run_gated(const MatmulInputs& inputs, const FeedForward& weights,
                                  const Output& output, const FeedForwardPlans& plans) {
  const int width = weights.gate.matrix->rows;
  float* gates = gates_.reserve(int64_t{inputs.slots} * width);
  float* ups = ups_.reserve(int64_t{inputs.slots} * width);
  const Projection both[] = {{weights.gate.matrix, weights.gate.bias, gates},
                             {weights.up.matrix, weights.up.bias, ups}};
  matmuls_.run(inputs, both, gpu_plan(plans.gate_and_up));
  queue_.end_of(Operation::kGateAndUp);
  MatmulInputs hidden = inputs;
  hidden.rows = rows_of(gates, width);
  hidden.rows.ups = ups;
  hidden.rows.activation = weights.activation;
  hidden.routing.slots_per_input = 1;
  const Projection down[] = {
      {weights.down.matrix, weights.down.bias, output.values, output.accumulate}};
  matmuls_.run(hidden, down, gpu_plan(plans.down));
}

MatmulInputs FeedForwardRunner::route(const MatmulInputs& inputs, const FeedForward& weights,
                                      const GpuPlan& plan, float* slot_weights) {
  const int tokens = inputs.slots;
  const int experts = weights.router.matrix->rows;
  const int active = weights.active_experts;
  float* scores = scores_.reserve(int64_t{tokens} * experts);
  const Projection router[] = {{weights.router.matrix, weights.router.bias, scores}};
  matmuls_.run(inputs, router, {});
  MatmulInputs routed{inputs.rows, tokens * active, {.slots_per_input = active}};
  int* slot_experts = slot_experts_.reserve(routed.slots);
  const auto kernel = route_kernel();
  queue_.launch(kernel, {divide_up(tokens, kernel.threads / kLanes)},
                {scores, tokens, experts, active, slot_experts, slot_weights});
  if (plan.wants_groups(routed.slots, experts)) {
    // Each expert's last group may be short.
    routed.groups = std::min(routed.slots, routed.slots / kVectorTokens + experts);
    SlotGroup* groups = groups_.reserve(routed.groups);
    queue_.launch(group_kernel(experts), {},
                  {slot_experts, routed.slots, experts, groups, routed.groups});
    routed.routing.groups = groups;
  } else {
    routed.routing.experts = slot_experts;
  }
  queue_.end_of(Operation::kRouter);
  return routed;
}

}  // namespace dyno::cuda
