#pragma once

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
  void run_experts(int tokens, const FeedForward& weights, const Output& output,
                   const CpuPlan& plan);
  void choose_experts(int tokens, const FeedForward& weights);
  // Returns a pointer to each slot's activations, prepared for `matrix`.
  const uint8_t* const* gather(const PackedMatrix& matrix, int active,
                               std::vector<const uint8_t*>& by_slot);

  Workers& workers_;
  PreparedInputs& inputs_;
  MatmulBatch& batch_;
  PageBuffer hidden_;
  PageBuffer expert_outputs_;
  std::vector<float> router_logits_;
  std::vector<int> routes_;           // [token][active expert]
  std::vector<float> route_weights_;  // [token][active expert]
  ExpertScheduler scheduler_;
  std::vector<const uint8_t*> gate_inputs_;
  std::vector<const uint8_t*> up_inputs_;
};

}  // namespace dyno::cpu
