#pragma once

#include "base/os/page_buffer.h"
#include "compute/engine/cases/device_case.h"

namespace dyno {

// Rounding an input to 8 bits costs about 0.4%, and to BF16 about 0.2%.
inline double matmul_tolerance(TensorType type) {
  return is_quantized(type) || type == TensorType::kBF16 ? 1e-2 : 1e-4;
}

double reference_dot(const float* left, const float* right, int64_t count);

// Random weights as a file would store them, for each of the case's experts.
class StoredMatrix {
 public:
  StoredMatrix(const CaseSetting& setting, int columns, int rows, Random& random);

  const Tensor& tensor() const { return tensor_; }

  // What a copy takes at the least, with its rows padded to whole tiles.
  int64_t copy_bytes() const;

  // [input][row], for `rows` rows from `first_row` on.
  std::vector<float> reference_matmul(int64_t first_row, int rows,
                                      const std::vector<const float*>& inputs) const;

 private:
  PageBuffer memory_;
  Tensor tensor_;
  int64_t drawn_rows_;          // The rest repeat them.
  std::vector<float> decoded_;  // Of the drawn rows.
};

}  // namespace dyno
