#pragma once

#include <vector>

#include "compute/engine/device.h"
#include "compute/ops/expert_scheduler.h"
#include "compute/ops/matmul_batch.h"
#include "compute/ops/prepared_inputs.h"

namespace dyno::cpu {

// Runs a feed-forward layer, either dense or as a mixture of experts.
class FeedForwardRunner {
 public:
  FeedForwardRunner(Workers& workers, PreparedInputs& inputs, MatmulBatch& batch)
      : workers_(workers), inputs_(inputs), batch_(batch) {}

  void run(const Input& input, const FeedForward& weights, const Output& output,
           const FeedForwardPlans& plans);

 private:
  void run_dense(int tokens, const FeedForward& weights, const Output& output,
                 const FeedForwardPlans& plans);
  void run_experts(const Input& input, const FeedForward& weights, const Output& output,
                   const CpuPlan& plan);
  // Adds a dense FFN's gate and up projections to the batch.
  void add_gate_and_up(int tokens, const Linear& gate, const Linear& up, GateActivation activation);
  void choose_experts(int tokens, const FeedForward& weights);
  // Adds the weighted outputs of each token's experts to `output`.
  void mix(int tokens, const FeedForward& weights, const Output& output);
  // Returns a pointer to each slot's activations, prepared for `matrix`.
  const uint8_t* const* gather(const PackedMatrix& matrix, int active,
                               std::vector<const uint8_t*>& by_slot);

  Workers& workers_;
  PreparedInputs& inputs_;
  MatmulBatch& batch_;
  // These two hold the activations inside a dense FFN or a shared expert.
  PageBuffer hidden_;
  PreparedInputs hidden_inputs_{workers_};
  PageBuffer expert_hidden_;
  PageBuffer expert_outputs_;  // The shared expert's rows follow those of the slots.
  std::vector<float> shared_logits_;
  std::vector<float> router_logits_;
  std::vector<int> routes_;           // [token][active expert]
  std::vector<float> route_weights_;  // [token][active expert]
  ExpertScheduler scheduler_;
  std::vector<const uint8_t*> gate_inputs_;
  std::vector<const uint8_t*> up_inputs_;
};

}  // namespace dyno::cpu
