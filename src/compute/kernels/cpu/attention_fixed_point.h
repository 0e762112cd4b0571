#pragma once

#include "compute/kernels/cpu/attention_tiles.h"

// Attention's matmuls in 16-bit fixed point, which x86 multiplies at up to twice the rate of
// floats.
//
// Each row of factors and each column of the matrix is scaled to a Euclidean length just under
// 2^15. Every number then fits in 16 bits and, by Cauchy-Schwarz, every sum in 32. Rounding changes
// a vector of n numbers by sqrt(n / 12) / 2^15 of its length. For 512 numbers that is 2e-4, which
// is also what rounding them to F16 does.
namespace dyno::simd {

template <class Isa>
concept HasWordDot = requires(typename Isa::Words words) {
  Isa::dot_words(words, words, words);
};

template <class Isa>
class FixedPoint {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kVectors = Isa::kAttentionTileVectors;
  static constexpr int kColumns = kPanelColumns<Isa>;
  static constexpr float kLength = 32700;

  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  DYNO_INLINE static Words rounded(Floats values) { return Words(values + 0x1.8p23F); }

  // Calls body(pair, vector, upper row, lower row) on a panel's rows, each times its factor.
  template <class Panels, class Body>
  DYNO_INLINE static void for_each_pair(const uint8_t* panel, int64_t depth, const float* factors,
                                        Body body) {
    const auto at = [&](int64_t row, int vector) {
      return Panels::at(panel + row * (kColumns * Panels::kBits / 8), vector) * factors[row];
    };
    for (int64_t pair = 0; pair < depth / 2; ++pair) {
      for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
        body(pair, vector, at(2 * pair, vector), at(2 * pair + 1, vector));
      });
    }
    if (depth % 2 == 0) return;
    for_each_cell<1, kVectors>(
        [&](int /*row*/, int vector) { body(depth / 2, vector, at(depth - 1, vector), Floats{}); });
  }

  template <int Rows, bool Accumulate>
  [[gnu::noinline, gnu::flatten]] static void tile(const AttentionMatmul& matmul,
                                                   const float* panel, const float* scales,
                                                   const TileTurn turn) {
    const int64_t stride = matmul.factor_stride;
    const int64_t result_stride = matmul.result_stride;
    const int64_t pairs = divide_up(matmul.depth, 2);
    const float* factors = matmul.factors + turn.row * stride;
    float* const results = matmul.results + turn.row * result_stride + turn.column;
    Words sums[Rows][kVectors];
    for_each_cell<Rows, kVectors>([&](int row, int vector) { sums[row][vector] = Words{}; });
    const auto add_pair = [&](int64_t pair) {
      Words vectors[kVectors];
      DYNO_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        vectors[vector] = load<Words>(panel + pair * kColumns + vector * kLanes);
      }
      for_each_cell<Rows, kVectors>([&](int row, int vector) {
        const auto factor = splat<Words>(load<uint32_t>(factors + row * stride + pair));
        sums[row][vector] = Isa::dot_words(sums[row][vector], vectors[vector], factor);
      });
    };
    // Two steps a round hide the cost of the loop. Factors beyond the depth are zero.
    for (int64_t pair = 0; pair < pairs; pair += 2) {
      add_pair(pair);
      add_pair(pair + 1);
    }
    for_each_cell<Rows, kVectors>([&](int row, int vector) {
      Words sum = sums[row][vector];
      Isa::pin(
          sum);  // GCC would otherwise carry a second, signed copy of each sum through the loop.
      float* result = results + row * result_stride + vector * kLanes;
      const Floats scale = load<Floats>(scales + vector * kLanes) * factors[(row + 1) * stride - 1];
      const Floats product = to_floats<Isa>(sum) * scale;
      store(result, Accumulate ? load<Floats>(result) + product : product);
    });
  }

 public:
  // Sums of squares start here, which keeps them clear of zero and of denormals.
  static constexpr float kLeastSquares = 1e-30F;

  // A rounded row takes the room of this many floats, of which the last is its scale.
  DYNO_INLINE static constexpr int row_floats(int size) { return size / 2 + 16; }
  // In a panel of a rounded matrix, a lane holds two neighbouring rows. A row of scales follows
  // them.
  DYNO_INLINE static int64_t matrix_floats(int64_t depth, int64_t columns) {
    return (depth / 2 + 1) * columns;
  }

  // Rounds values times factors. `size` must be a multiple of 32.
  DYNO_INLINE static void round_row(const float* values, const float* factors, int size,
                                    float* target) {
    const auto at = [&](int first) {
      return load<Floats>(values + first) * load<Floats>(factors + first);
    };
    Floats squares[2] = {splat<Floats>(kLeastSquares), splat<Floats>(kLeastSquares)};
    for (int first = 0; first < size; first += 2 * kLanes) {
      for_each_cell<1, 2>([&](int /*row*/, int half) {
        const Floats vector = at(first + half * kLanes);
        squares[half] += vector * vector;
      });
    }
    const float scale = __builtin_sqrtf(Isa::sum_lanes(squares[0] + squares[1])) * (1 / kLength);
    const float inverse = 1 / scale;
    for (int first = 0; first < size; first += kLanes) {
      store(target + first / 2,
            __builtin_convertvector(rounded(at(first) * inverse), typename Isa::Shorts));
    }
    target[row_floats(size) - 1] = scale;
  }

  // Writes the sums of squares of the first `depth` rows, over their first `columns`.
  template <class Panels>
  [[gnu::flatten]] static void measure_rows(const Panels matrix, int64_t depth, int columns,
                                            float* target) {
    constexpr int kRowBytes = kColumns * Panels::kBits / 8;
    for (int64_t first = 0; first < depth; first += kPositions) {
      const int64_t count = smaller<int64_t>(kPositions, depth - first);
      Floats squares[kPositions];
      for (Floats& sum : squares) sum = splat<Floats>(kLeastSquares);
      for (int column = 0; column < columns; column += kColumns) {
        const uint8_t* row =
            matrix.data + column * matrix.depth * Panels::kBits / 8 + first * kRowBytes;
        for (int64_t index = 0; index < count; ++index, row += kRowBytes) {
          if constexpr (Panels::kBits < 32) prefetch_ahead<kRowBytes>(row);
          for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
            const Floats numbers = lane_numbers<Isa>() < columns - column - vector * kLanes
                                       ? Panels::at(row, vector)
                                       : Floats{};
            squares[index] += numbers * numbers;
          });
        }
      }
      for (int64_t index = 0; index < count; ++index) {
        target[first + index] = Isa::sum_lanes(squares[index]);
      }
    }
  }

  // Rounds the first `depth` rows of a matrix, each times its factor. Later rows may hold anything.
  template <class Panels>
  [[gnu::flatten]] static void round_matrix(const Panels matrix, int64_t depth, int columns,
                                            const float* factors, float* target) {
    for (int column = 0; column < columns; column += kColumns) {
      const uint8_t* panel = matrix.data + column * matrix.depth * Panels::kBits / 8;
      float* scales = target + matrix.depth / 2 * kColumns;
      Floats squares[2][kVectors];
      for_each_cell<2, kVectors>(
          [&](int half, int vector) { squares[half][vector] = splat<Floats>(kLeastSquares); });
      for_each_pair<Panels>(panel, depth, factors,
                            [&](int64_t /*pair*/, int vector, Floats upper, Floats lower) {
                              squares[0][vector] += upper * upper;
                              squares[1][vector] += lower * lower;
                            });
      for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
        store(scales + vector * kLanes, squares[0][vector] + squares[1][vector]);
      });
      for (int index = 0; index < kColumns; ++index) {
        scales[index] = __builtin_sqrtf(scales[index]) * (1 / kLength);
      }
      Floats inverses[kVectors];
      for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
        inverses[vector] = 1.0F / load<Floats>(scales + vector * kLanes);
      });
      for_each_pair<Panels>(
          panel, depth, factors, [&](int64_t pair, int vector, Floats upper, Floats lower) {
            if constexpr (Panels::kBits < 32) {
              prefetch_ahead<1>(panel + (pair * kVectors + vector) * 4 * kLanes,
                                matrix.prefetch_bytes);
            }
            store(target + pair * kColumns + vector * kLanes,
                  (rounded(upper * inverses[vector]) & 0xffffU) | rounded(lower * inverses[vector])
                                                                      << 16);
          });
      target = scales + kColumns;
    }
  }

  // The factors are rounded rows, and `matrix` is a rounded matrix of `depth` rows in all.
  template <bool Accumulate>
  static void multiply(const AttentionMatmul& matmul, const float* matrix, int64_t depth) {
    for_each_attention_tile<Isa, kColumns>(
        matmul.rows, 0, matmul.columns, [&]<int Rows>(Constant<Rows>, TileTurn turn) {
          const float* panel = matrix + matrix_floats(depth, turn.column);
          tile<Rows, Accumulate>(matmul, panel, panel + depth / 2 * kColumns, turn);
        });
  }
};

}  // namespace dyno::simd
