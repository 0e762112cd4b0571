#pragma once

#include <atomic>
#include <vector>

#include "compute/ops/matmul_division.h"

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
  };

  // A task's sums for the tiles of which it has only some columns. It may end one such tile, and
  // begin another.
  struct alignas(128) PartialSums {
    // Each half is [token][row]. The second is for the `up` operand.
    using Sums = float[2][MatmulDivision::kMaxColumnCutTokens * kTileRows];

    Sums of_later_columns;
    Sums of_first_columns;
    std::atomic<int>
        finished_columns;  // All the tasks count here for the tile that this one begins.
  };

  // Multiplies one token's activations by LoRA A.
  struct LoraTask {
    const Operand* operand;
    int expert;
    int token;
  };

  void multiply_by_lora_a();
  void run_part(const MatmulPart& part, uint8_t* scratch) const;
  void run_some_columns(const MatmulPart& part, uint8_t* scratch);
  void multiply(const Operand& operand, const MatmulPart& part, TokenRows<float> sums,
                bool accumulate, uint8_t* scratch) const;
  // Applies the operand's scale, LoRA update and bias.
  void complete(const Operand& operand, const MatmulPart& part, TokenRows<float> sums) const;
  // Completes the sums that are in the scratch memory, and writes the outputs.
  void store_results(const MatmulPart& part, float* results) const;

  Workers& workers_;
  std::vector<Entry> entries_;
  std::vector<MatmulDivision::Shape> shapes_;
  MatmulDivision division_;
  std::vector<PartialSums> partial_sums_;  // [task]
  std::vector<LoraTask> lora_tasks_;
  std::vector<float> lora_hidden_;  // [operand][token][rank]
};

}  // namespace dyno::cpu
