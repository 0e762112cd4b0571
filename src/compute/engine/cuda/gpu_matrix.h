#pragma once

#include "compute/engine/cuda/queue.h"
#include "compute/engine/cuda/row_packer.h"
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

// Packs tensors on the host's threads, and uploads them.
class MatrixUploader {
 public:
  MatrixUploader(Queue& queue, int threads) : queue_(queue), threads_(threads) {}

  std::unique_ptr<GpuMatrix> upload(const Tensor& tensor, const LowRankUpdate* update);

 private:
  std::unique_ptr<GpuMatrix> upload_floats(const std::vector<float>& values, int64_t columns,
                                           int64_t rows, int64_t experts);
  const uint8_t* upload_rows(const Tensor& tensor, const RowPacker& packer);
  const uint32_t* upload_codebook(const Codebook& codebook);

  Queue& queue_;
  int threads_;
  std::map<const Codebook*, const uint32_t*> codebooks_;
};

}  // namespace dyno::cuda
