#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compute/ops/packed_matrix.h"

namespace dyno::cpu {

// Holds the activations of one step, normalized and converted (usually quantized) to the form that
// each weight type needs. Matrices that need the same form share one copy.
class PreparedInputs {
 public:
  explicit PreparedInputs(Workers& workers) : workers_(workers) {}

  // Starts a step, and invalidates what rows_for returned earlier.
  void reset(const Input& input);
  // Starts a step whose tokens are not contiguous in memory.
  void reset(std::span<const float* const> tokens);

  // Returns a pointer to each token's activations, converting them on first use.
  const uint8_t* const* rows_for(const PackedMatrix& matrix);

 private:
  struct Form {
    decltype(MatrixKernels::prepare_input) prepare = nullptr;
    bool keeps_floats = false;
    PageBuffer memory;
    std::vector<const uint8_t*> rows;
  };

  Workers& workers_;
  Input input_;
  std::span<const float* const> scattered_;
  std::deque<Form> forms_;  // Forms outlive a step so that their memory is reused.
  size_t forms_in_use_ = 0;
};

}  // namespace dyno::cpu
