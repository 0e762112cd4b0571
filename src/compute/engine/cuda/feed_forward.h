#pragma once

#include "compute/engine/cuda/matmuls.h"

namespace dyno::cuda {

class FeedForwardRunner {
 public:
  FeedForwardRunner(Queue& queue, Matmuls& matmuls) : queue_(queue), matmuls_(matmuls) {}

  void run(const Input& input, const FeedForward& weights, const Output& output,
           const FeedForwardPlans& plans);

 private:
  void run_gated(const MatmulInputs& inputs, const FeedForward& weights, const Output& output,
                 const FeedForwardPlans& plans);
  // Runs the routers. The result has each slot's expert and weight.
  RouteArguments route(const Input& input, const FeedForward& weights, float* shared_logits);
  void group_by_expert(int experts, const GpuPlan& plan, MatmulInputs& routed);

  Queue& queue_;
  Matmuls& matmuls_;
  PreparedRows inputs_{queue_};
  PreparedRows router_inputs_{queue_};
  PreparedRows hidden_{queue_};
  Scratch<float> gates_{queue_.memory()};
  Scratch<float> ups_{queue_.memory()};
  Scratch<float> scores_{queue_.memory()};
  Scratch<int> slot_experts_{queue_.memory()};
  Scratch<float> slot_weights_{queue_.memory()};
  Scratch<float> slot_outputs_{queue_.memory()};
  Scratch<int> sorted_slots_{queue_.memory()};
  Scratch<SlotGroup> groups_{queue_.memory()};
  Scratch<float> shared_logits_{queue_.memory()};
  Scratch<float> shared_outputs_{queue_.memory()};
};

}  // namespace dyno::cuda
