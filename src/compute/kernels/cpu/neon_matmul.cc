#include "compute/kernels/cpu/matmul.h"
#include "compute/kernels/cpu/neon.h"
#include "compute/kernels/matmul_sets.h"

namespace dyno {
namespace {

// The matmul of repacked F16 weights, in fp16 arithmetic. A tile is [column][row].
class HalfMatmul {
  static constexpr int kVectors = kTileRows / 8;
  static constexpr int kColumnBytes = kTileRows * sizeof(float16_t);
  static constexpr int kTileTokens = 5;
  // A sum can then overflow only if a weight is above 4,000. A smaller total would take the sums of
  // small weights into the subnormal range.
  static constexpr float kChunkTotal = 16;
  static_assert(kFloatColumnStep % HalfChunk::kSize == 0);

  static int64_t tile_bytes(int columns) { return int64_t{columns} * kColumnBytes; }
  static int64_t input_bytes(int columns) {
    return divide_up(columns, HalfChunk::kSize) * int64_t{sizeof(HalfChunk)};
  }

  static void pack_tile(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    for (int column = 0; column < columns; ++column) {
      for (int row = 0; row < kTileRows; ++row, packed += 2) {
        store(packed, load<uint16_t>(
                          stored + (int64_t{simd::smaller(row, rows - 1)} * columns + column) * 2));
      }
    }
  }

  static void prepare_input(const float* values, int columns, uint8_t* prepared) {
    auto* chunk = reinterpret_cast<HalfChunk*>(prepared);
    for (int first = 0; first < columns; first += HalfChunk::kSize, ++chunk) {
      chunk->fill(values + first, simd::smaller(HalfChunk::kSize, columns - first), kChunkTotal);
    }
  }

  // One output in fp32 arithmetic, for a sum that overflowed in fp16.
  [[gnu::cold]] static float wide_sum(const uint8_t* tile, int row, const uint8_t* input, int first,
                                      int end) {
    float sum = 0;
    for (int column = first; column < end; ++column) {
      const HalfChunk& chunk = reinterpret_cast<const HalfChunk*>(input)[column / HalfChunk::kSize];
      const float weight =
          simd::load<float16_t>(tile + tile_bytes(column) + row * sizeof(float16_t));
      sum += weight * chunk.factors[column % HalfChunk::kSize] * chunk.scale;
    }
    return sum;
  }

  template <int Tokens>
  static void multiply_tile(const MatmulTask& task, int row, int first_token) {
    const uint8_t* tile = task.weights + row / kTileRows * tile_bytes(task.columns);
    const int end = task.end_column == 0 ? task.columns : task.end_column;
    float totals[Tokens][kTileRows] = {};
    for (int column = task.first_column; column < end; column += HalfChunk::kSize) {
      const HalfChunk* chunks[Tokens];
      for (int token = 0; token < Tokens; ++token) {
        chunks[token] = reinterpret_cast<const HalfChunk*>(task.inputs[first_token + token]) +
                        column / HalfChunk::kSize;
      }
      add_half_products<Tokens, kVectors>(tile + tile_bytes(column),
                                          simd::smaller(HalfChunk::kSize, end - column), chunks,
                                          totals[0], kTileRows);
    }
    for (int token = 0; token < Tokens; ++token) {
      float* outputs = task.outputs + (first_token + token) * task.output_stride + row;
      for (int index = 0; index < simd::smaller(kTileRows, task.rows - row); ++index) {
        float total = totals[token][index];
        if (!__builtin_isfinite(total)) {
          total = wide_sum(tile, index, task.inputs[first_token + token], task.first_column, end);
        }
        outputs[index] = (task.accumulate ? outputs[index] : 0) + total;
      }
    }
  }

  static void multiply(const MatmulTask& task) {
    for (int row = 0; row < task.rows; row += kTileRows) {
      for (int token = 0; token < task.tokens; token += kTileTokens) {
        simd::with_constant<kTileTokens>(
            task.tokens - token,
            [&]<int Tokens>(simd::Constant<Tokens>) { multiply_tile<Tokens>(task, row, token); });
      }
    }
  }

 public:
  static constexpr MatrixKernels kKernels{
      tile_bytes,    pack_tile, input_bytes,
      prepare_input, multiply,  {Neon::kMaxStreamedTokens, 0, kSlabColumnStep, kTileTokens, 0},
      kColumnBytes};
};

}  // namespace

const MatrixKernels* find_neon_matrix(TensorType weight_type, WeightLayout layout) {
  if (weight_type == TensorType::kF16 && layout == WeightLayout::kRepacked) {
    return &HalfMatmul::kKernels;
  }
  return simd::find_matrix<Neon>(weight_type, layout);
}

}  // namespace dyno
