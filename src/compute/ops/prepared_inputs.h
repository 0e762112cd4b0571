#pragma once

#include <deque>
#include <span>
#include <vector>

#include "compute/ops/packed_matrix.h"

namespace dyno::cpu {

// One step's input, normalized and put in the form that each of its matrices takes. Matrices that
// take the same form share it.
class PreparedInputs {
 public:
  explicit PreparedInputs(Workers& workers) : workers_(workers) {}

  // Starts a step. What rows_for returned before is no longer valid.
  void reset(const Input& input);
  // The same, for tokens that may lie anywhere.
  void reset(std::span<const float* const> tokens);

  // A pointer for each token.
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
  std::deque<Form> forms_;  // Kept between steps for their memory.
  size_t forms_in_use_ = 0;
};

}  // namespace dyno::cpu
