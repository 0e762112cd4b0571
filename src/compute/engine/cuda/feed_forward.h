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
  // Runs the router. Returns the activations with their routing, and writes each slot's routing
  // weight to `slot_weights`.
  MatmulInputs route(const MatmulInputs& inputs, const FeedForward& weights, const GpuPlan& plan,
                     float* slot_weights);

  Queue& queue_;
  Matmuls& matmuls_;
  Scratch<float> gates_{queue_.memory()};
  Scratch<float> ups_{queue_.memory()};
  Scratch<float> scores_{queue_.memory()};
  Scratch<int> slot_experts_{queue_.memory()};
  Scratch<float> slot_weights_{queue_.memory()};
  Scratch<float> slot_outputs_{queue_.memory()};
  Scratch<SlotGroup> groups_{queue_.memory()};
};

}  // namespace dyno::cuda
