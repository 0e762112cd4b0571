#include <algorithm>
#include <cstring>

#include "compute/kernels/matmul_sets.h"
#include "model/quant/quantize.h"

namespace dyno {
namespace {

template <TensorType Type>
struct Matrix {
  static int64_t tile_bytes(int columns) { return kTileRows * stored_bytes(Type, columns); }

  static void pack_tile(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    std::memcpy(packed, stored, static_cast<size_t>(rows * stored_bytes(Type, columns)));
  }

  static void multiply(const MatmulTask& task) {
    constexpr int kSlab = kMatmulScratchBytes / sizeof(float);
    auto* weights = reinterpret_cast<float*>(task.scratch);
    const int end = task.end_column == 0 ? task.columns : task.end_column;
    for (int row = 0; row < task.rows; ++row) {
      for (int first = task.first_column; first < end; first += kSlab) {
        const int count = std::min(kSlab, end - first);
        dequantize(Type, task.weights + stored_bytes(Type, int64_t{row} * task.columns + first),
                   {weights, weights + count});
        for (int token = 0; token < task.tokens; ++token) {
          const float* input = reinterpret_cast<const float*>(task.inputs[token]) + first;
          float& output = task.outputs[token * task.output_stride + row];
          double sum = task.accumulate || first > task.first_column ? output : 0;
          for (int column = 0; column < count; ++column) {
            sum += double{weights[column]} * input[column];
          }
          output = static_cast<float>(sum);
        }
      }
    }
  }
};

int64_t input_bytes(int columns) {
  return stored_bytes(TensorType::kF32, columns);
}

void prepare_input(const float* values, int columns, uint8_t* prepared) {
  std::memcpy(prepared, values, columns * sizeof(float));
}

constexpr MatmulTiling kIgnoredTiling{8, 0, kSlabColumnStep, 1};

template <size_t Index = 0>
const MatrixKernels* find_matrix(TensorType type) {
  if constexpr (Index == std::size(kWeightTypes)) {
    return nullptr;
  } else {
    using Kernels = Matrix<kWeightTypes[Index]>;
    static constexpr MatrixKernels kKernels{Kernels::tile_bytes,
                                            Kernels::pack_tile,
                                            input_bytes,
                                            prepare_input,
                                            Kernels::multiply,
                                            kIgnoredTiling,
                                            1};
    return type == kWeightTypes[Index] ? &kKernels : find_matrix<Index + 1>(type);
  }
}

}  // namespace

// Both layouts are the GGUF layout here.
const MatrixKernels* find_reference_matrix(TensorType weight_type, WeightLayout /*layout*/) {
  return find_matrix(weight_type);
}

}  // namespace dyno
