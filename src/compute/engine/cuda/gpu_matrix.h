#pragma once

#include "compute/engine/cuda/queue.h"
#include "compute/engine/device.h"

namespace dyno::cuda {

struct GpuMatrix : Matrix {
  Encoding encoding{};
  RowLayout layout{};
  const uint8_t* data = nullptr;
  // A LoRA update is stored as two more matrices. Its scale is folded into B.
  std::unique_ptr<GpuMatrix> lora_a{};
  std::unique_ptr<GpuMatrix> lora_b{};

  int padded_columns() const { return layout.units * encoding.unit_weights(); }
};

inline const GpuMatrix& on_gpu(const Matrix* matrix) {
  return *static_cast<const GpuMatrix*>(matrix);
}

// Packs the tensor on `threads` host threads, and uploads it.
std::unique_ptr<GpuMatrix> upload_matrix(Queue& queue, const Tensor& tensor,
                                         const LowRankUpdate* update, int threads);

}  // namespace dyno::cuda
