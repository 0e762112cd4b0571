#pragma once

#include "base/arithmetic.h"
#include "compute/ops/operands.h"
#include "compute/ops/workers.h"
#include "model/gguf/lora_adapter.h"

namespace dyno::cpu {

struct PackedMatrix : Matrix {
  // Describes `tensor` as `kernels` lay it out; pack() then fills it.
  PackedMatrix(const Tensor& tensor, const KernelSet& kernel_set);

  int64_t bytes() const { return experts * tiles * tile_bytes; }

  // `row` is a multiple of kTileRows.
  const uint8_t* from(int expert, int row) const {
    return data + (expert * tiles + row / kTileRows) * tile_bytes;
  }

  // Gives the file's pages back as it goes, so that the two copies are never both resident.
  void pack(const Tensor& tensor, uint8_t* memory, ThreadPool& pool);

  int64_t update_bytes(int update_rank) const {
    return experts * update_rank * (columns + tiles * kTileRows) * int64_t{sizeof(float)};
  }
  // `memory` is zeroed.
  void pack_update(const LowRankUpdate& update, float* memory);

  const float* lora_a_of(int expert) const { return lora_a + int64_t{expert} * rank * columns; }
  const float* lora_b_from(int expert, int row) const {
    return lora_b + (expert * tiles * kTileRows + row) * rank;
  }

  // An update takes floats. They lie at this offset in each prepared input of such a matrix.
  int64_t float_input_offset() const {
    return round_up<int64_t>(kernels->input_bytes(columns), 64);
  }

  const MatrixKernels* kernels;
  int64_t experts;
  int64_t tiles;  // Of each expert.
  int64_t tile_bytes = 0;
  const uint8_t* data = nullptr;

  int rank = 0;  // Of its update, as LowRankKernels lay it out; 0 for none.
  const float* lora_a = nullptr;
  const float* lora_b = nullptr;
};

// Every Matrix that reaches the CPU device came from it.
inline const PackedMatrix& packed(const Matrix* matrix) {
  return *static_cast<const PackedMatrix*>(matrix);
}

}  // namespace dyno::cpu
