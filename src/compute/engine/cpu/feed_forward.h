#pragma once

#include "compute/engine/device.h"
#include "compute/ops/matmul_batch.h"
#include "compute/ops/prepared_inputs.h"

namespace dyno::cpu {

// Dense feed-forward layers, and routed experts token by token or with each expert's tokens as one
// matrix product.
class FeedForwardRunner {
 public:
  FeedForwardRunner(Workers& workers, PreparedInputs& inputs, MatmulBatch& batch)
      : workers_(workers), inputs_(inputs), batch_(batch) {}

  void run(const Input& input, const FeedForward& weights, const Output& output,
           const FeedForwardPlans& plans);

 private:
  // A token's turn with an expert. Slots are numbered in the order of the experts.
  struct Choice {
    int expert;
    float weight;
    int slot;
  };

  void run_dense(int tokens, const FeedForward& weights, const Output& output,
                 const FeedForwardPlans& plans);
  void run_experts(int tokens, const FeedForward& weights, const Output& output,
                   const CpuPlan& plan);
  void choose_experts(int tokens, const FeedForward& weights);
  void assign_slots(int experts);
  const uint8_t* const* gather(const PackedMatrix& matrix, int active,
                               std::vector<const uint8_t*>& by_slot);

  Workers& workers_;
  PreparedInputs& inputs_;
  MatmulBatch& batch_;
  PageBuffer hidden_;
  PageBuffer expert_outputs_;
  std::vector<float> router_logits_;
  std::vector<Choice> choices_;   // [token][active expert]
  std::vector<int> first_slots_;  // For each expert, and one past the last.
  std::vector<const uint8_t*> gate_inputs_;
  std::vector<const uint8_t*> up_inputs_;
};

}  // namespace dyno::cpu
