#pragma once

#include "compute/ops/expert_scheduler.h"
#include "compute/ops/matmul_batch.h"
#include "compute/ops/prepared_inputs.h"
#include "plugin/weight_buffer.h"

// Runs GGML_OP_MUL_MAT and GGML_OP_MUL_MAT_ID on weights that are in a WeightBuffer, or in place on
// weights that are in plain memory.
namespace dyno::plugin {

bool can_multiply(const ggml_tensor& node, const KernelSet& kernels);

// Returns true if two nodes that can_multiply accepts may run in one batch.
bool share_input(const ggml_tensor& first, const ggml_tensor& second);

class Matmuls {
 public:
  explicit Matmuls(cpu::Workers& workers)
      : kernels_(workers.kernels()), inputs_(workers), batch_(workers) {}

  // The nodes must share their activations, which are then quantized only once. Throws if a token
  // is routed to an expert that does not exist.
  void run(std::span<const ggml_tensor* const> nodes, const cpu::CpuPlan& plan);

 private:
  void add_dense(const ggml_tensor& node);
  void assign_experts(const ggml_tensor& node);
  // The node's input and output pointers go into the two slot arrays from index `first` on.
  void add_experts(const ggml_tensor& node, size_t first, const cpu::CpuPlan& plan);
  cpu::PackedMatrix matrix_of_owner(const ggml_tensor& weights) const;
  const cpu::PackedMatrix& slice(const ggml_tensor& weights, int64_t third, int64_t fourth);

  const KernelSet& kernels_;
  cpu::PreparedInputs inputs_;
  cpu::MatmulBatch batch_;
  cpu::ExpertScheduler scheduler_;
  std::vector<const float*> input_rows_;
  std::deque<cpu::PackedMatrix> slices_;
  std::vector<int> routes_;                  // [token][active expert]
  std::vector<const uint8_t*> slot_inputs_;  // [node][slot]
  std::vector<float*> slot_outputs_;         // [node][slot]
};

}  // namespace dyno::plugin
