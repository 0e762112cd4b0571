#pragma once

#include "compute/kernels/cpu/matmul.h"

namespace dyno::simd {

// The BF16 matmul for an `Isa` with dot_bfloats (`vdpbf16ps`), which multiplies two adjacent
// columns at once. Activations are rounded to BF16, as llama.cpp does. A pair of BF16 values is as
// large as a float, so this reuses the F32 matmul on half as many columns, with that instruction as
// its multiply-add.
template <class Isa>
class BfloatPairs {
  static constexpr MatrixKernels kOfPairs = PlainMatmul<Isa, TensorType::kF32>::kKernels;

  static int pairs_in(int columns) { return (columns + 1) / 2; }
  static int64_t tile_bytes(int columns) { return kOfPairs.tile_bytes(pairs_in(columns)); }
  static int64_t input_bytes(int columns) { return kOfPairs.input_bytes(pairs_in(columns)); }

  static void pack_tile(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    for (int first = 0; first < kTileRows; first += Isa::kLanes) {
      for (int column = 0; column < columns; column += 2) {
        for (int row = first; row < first + Isa::kLanes; ++row, packed += 4) {
          const uint8_t* pair = stored + (int64_t{smaller(row, rows - 1)} * columns + column) * 2;
          store(packed, column + 1 < columns ? load<uint32_t>(pair) : load<uint16_t>(pair));
        }
      }
    }
  }

  static void prepare_input(const float* values, int columns, uint8_t* prepared) {
    for (int first = 0; first < columns; first += Isa::kLanes) {
      const auto rounded = round_to_bfloats<Isa>(load_some<Isa>(values + first, columns - first));
      if (first + Isa::kLanes <= columns) {
        store(prepared + 2 * first, rounded);
      } else {
        __builtin_memcpy(prepared + 2 * first, &rounded, input_bytes(columns - first));
      }
    }
  }

  static void multiply(const MatmulTask& task) {
    MatmulTask paired = task;
    paired.columns = pairs_in(task.columns);
    paired.first_column = pairs_in(task.first_column);
    paired.end_column = pairs_in(task.end_column);
    kOfPairs.multiply(paired);
  }

 public:
  static constexpr MatrixKernels kKernels{tile_bytes,
                                          pack_tile,
                                          input_bytes,
                                          prepare_input,
                                          multiply,
                                          kOfPairs.default_tiling,
                                          kOfPairs.slab_bytes_per_column};
};

}  // namespace dyno::simd
