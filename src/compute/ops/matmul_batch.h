#pragma once

#include <vector>

#include "compute/ops/packed_matrix.h"
#include "compute/ops/plans.h"

namespace dyno::cpu {

// One weight matrix and the prepared activations that it multiplies, with a pointer for each token.
struct Operand {
  const PackedMatrix* matrix = nullptr;
  const uint8_t* const* inputs = nullptr;
  const float* bias = nullptr;    // The bias has one row for each expert.
  const float* scales = nullptr;  // If this is set, W * x is multiplied by its expert's entry.
  size_t lora_offset = 0;  // The batch sets this to the operand's place in its buffer of A * x.
};

// Computes outputs (+)= W * x + bias for the `weights` operand. With an `up` operand, `weights` is
// the gate, and the result is activation(gate) * up.
struct Matmul {
  Operand weights;
  Operand up{};
  GateActivation activation = GateActivation::kSilu;
  int expert = 0;
  int tokens = 0;
  float* outputs = nullptr;
  bool accumulate = false;
  // If this is set, it gives each token's output row, and `outputs` is ignored.
  float* const* scattered_outputs = nullptr;
};

// Runs independent matmuls together, with one barrier at the end of them all.
class MatmulBatch {
 public:
  explicit MatmulBatch(Workers& workers) : workers_(workers) {}

  void add(const Matmul& matmul) { entries_.push_back({matmul}); }

  void forget() { entries_.clear(); }

  // Runs the matmuls that were added, and empties the batch.
  void run(const CpuPlan& plan);

 private:
  struct Entry {
    Matmul matmul;
    MatmulTiling tiling{};
    int task_rows = 0;
    int task_tokens = 0;
    int64_t first_task = 0;
  };

  struct Part {
    int first_row;
    int rows;
    int first_token;
    int tokens;
  };

  // Multiplies one token's activations by LoRA A.
  struct LoraTask {
    const Operand* operand;
    int expert;
    int token;
  };

  void multiply_by_lora_a();
  int64_t plan_tasks(const CpuPlan& plan);
  // Runs `task` and perhaps some that follow it, and returns how many it ran.
  int run_tasks(const Entry& entry, int64_t task, int64_t max_tasks, uint8_t* scratch) const;
  void run_part(const Entry& entry, const Part& part, uint8_t* scratch) const;

  Workers& workers_;
  std::vector<Entry> entries_;
  std::vector<LoraTask> lora_tasks_;
  std::vector<float> lora_hidden_;  // [operand][token][rank]
};

}  // namespace dyno::cpu
