#pragma once

#include "engine/cpu/workers.h"
#include "engine/device.h"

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

  const MatrixKernels* kernels;
  int64_t experts;
  int64_t tiles;  // Of each expert.
  int64_t tile_bytes = 0;
  const uint8_t* data = nullptr;
};

// Every Matrix that reaches the CPU device came from it.
inline const PackedMatrix& packed(const Matrix* matrix) {
  return *static_cast<const PackedMatrix*>(matrix);
}

}  // namespace dyno::cpu
