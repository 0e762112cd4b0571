#pragma once

#include "base/os/page_buffer.h"
#include "base/os/system.h"
#include "compute/engine/cases/device_case.h"

namespace dyno {

// Quantizing activations to 8 bits adds an error of about 0.4%, and rounding them to BF16 about
// 0.2%. On Arm, F16 weights are multiplied in fp16, which adds about 0.1%.
inline double matmul_tolerance(TensorType type) {
  if (type == TensorType::kF16 && architecture_name() == "aarch64") return 3e-3;
  return is_quantized(type) || type == TensorType::kBF16 ? 1e-2 : 1e-4;
}

double reference_dot(const float* left, const float* right, int64_t count);

// Random weights in the GGUF layout, with one matrix for each expert.
class StoredMatrix {
 public:
  StoredMatrix(const CaseSetting& setting, int columns, int rows, int experts, Random& random);

  // Gives the device `count` copies in the case's layout. Those that are read in place are held
  // here, so call it only once.
  std::vector<const Matrix*> upload(Device& device, int64_t count,
                                    const LowRankUpdate* update = nullptr);

  // Returns the minimum size of a device's copy, whose rows are padded to whole tiles if it is
  // repacked.
  int64_t copy_bytes() const;

  // Multiplies `rows` rows, from `first_row` on, by each input. The result is [input][row].
  std::vector<float> reference_matmul(int64_t first_row, int rows,
                                      const std::vector<const float*>& inputs) const;

 private:
  WeightLayout layout_;
  PageBuffer memory_;
  PageBuffer in_place_copies_;
  Tensor tensor_;
  int64_t drawn_rows_;          // This many rows are random, and the rest repeat them.
  std::vector<float> decoded_;  // These are the random rows, dequantized.
};

}  // namespace dyno
