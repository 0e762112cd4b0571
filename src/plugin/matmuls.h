#pragma once

#include "compute/ops/expert_scheduler.h"
#include "compute/ops/matmul_batch.h"
#include "compute/ops/prepared_inputs.h"
#include "plugin/weight_buffer.h"

// GGML_OP_MUL_MAT and GGML_OP_MUL_MAT_ID, with weights in a WeightBuffer.
namespace dyno::plugin {

bool can_multiply(const ggml_tensor& node, const KernelSet& kernels);

// Whether two that can be multiplied may run together.
bool share_input(const ggml_tensor& first, const ggml_tensor& second);

class Matmuls {
 public:
  explicit Matmuls(cpu::Workers& workers) : inputs_(workers), batch_(workers) {}

  // The nodes share their input, which is then rounded once. Throws for an expert that is not
  // there.
  void run(std::span<const ggml_tensor* const> nodes, const cpu::CpuPlan& plan);

 private:
  void add_dense(const ggml_tensor& node);
  void assign_experts(const ggml_tensor& node);
  // The node's input and output pointers go into the two slot arrays from index `first` on.
  void add_experts(const ggml_tensor& node, size_t first, const cpu::CpuPlan& plan);
  const cpu::PackedMatrix& slice(const ggml_tensor& weights, int64_t third, int64_t fourth);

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
