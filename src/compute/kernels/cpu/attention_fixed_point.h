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
  // Sums of squares start here, which keeps them clear of zero and of denormals.
  static constexpr float kLeastSquares = 1e-30F;

  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  DYNO_INLINE static Words rounded(Floats values) { return Words(values + 0x1.8p23F); }

  template <int Rows, bool Accumulate>
  [[gnu::noinline, gnu::flatten]] static void tile(const AttentionMatmul& matmul,
                                                   const float* panel, const float* scales,
                                                   const TileTurn turn) {
    const int64_t stride = matmul.factor_stride;
    const int64_t result_stride = matmul.result_stride;
    const int64_t pairs = divide_up(matmul.depth, 2);
    const float* factors = matmul.factors + turn.row * stride;
    float* const results = matmul.results + turn.row * result_stride + turn.column;
    Words sums[Rows][kVectors] = {};
#pragma GCC unroll 2
    for (int64_t pair = 0; pair < pairs; ++pair, panel += kColumns) {
      Words vectors[kVectors];
      DYNO_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) {
        vectors[vector] = load<Words>(panel + vector * kLanes);
      }
      for_each_cell<Rows, kVectors>([&](int row, int vector) {
        sums[row][vector] =
            Isa::dot_words(sums[row][vector], vectors[vector],
                           splat<Words>(load<uint32_t>(factors + row * stride + pair)));
      });
    }
    for_each_cell<Rows, kVectors>([&](int row, int vector) {
      float* result = results + row * result_stride + vector * kLanes;
      const Floats scale = load<Floats>(scales + vector * kLanes) * factors[(row + 1) * stride - 1];
      const Floats product = to_floats<Isa>(sums[row][vector]) * scale;
      store(result, Accumulate ? load<Floats>(result) + product : product);
    });
  }

 public:
  // A rounded row takes the room of this many floats, of which the last is its scale.
  DYNO_INLINE static constexpr int row_floats(int size) {
    return size / 2 + 16;
  }

  // `size` must be a multiple of 32.
  DYNO_INLINE static void round_row(const float* values, int size, float* target) {
    Floats squares[2] = {splat<Floats>(kLeastSquares), splat<Floats>(kLeastSquares)};
    for (int first = 0; first < size; first += 2 * kLanes) {
      for_each_cell<1, 2>([&](int /*row*/, int half) {
        const auto vector = load<Floats>(values + first + half * kLanes);
        squares[half] += vector * vector;
      });
    }
    const float scale = __builtin_sqrtf(Isa::sum_lanes(squares[0] + squares[1])) * (1 / kLength);
    const float inverse = 1 / scale;
    for (int first = 0; first < size; first += kLanes) {
      store(target + first / 2,
            __builtin_convertvector(rounded(load<Floats>(values + first) * inverse),
                                    typename Isa::Shorts));
    }
    target[row_floats(size) - 1] = scale;
  }

  // Rounds the first `depth` rows of a matrix, whose later rows may hold anything. A lane of a
  // rounded panel holds two neighbouring rows, and a row of scales follows them.
  template <class Panels>
  [[gnu::flatten]] static void round_matrix(const Panels matrix, int64_t depth, int columns,
                                            float* target) {
    constexpr int kRowBytes = kColumns * Panels::kBits / 8;
    for (int column = 0; column < columns; column += kColumns) {
      const uint8_t* panel = matrix.data + column * matrix.depth * Panels::kBits / 8;
      // Calls body(pair, vector, upper row, lower row).
      const auto for_each_pair = [&](auto body) {
        for (int64_t pair = 0; pair < depth / 2; ++pair) {
          for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
            body(pair, vector, Panels::at(panel + 2 * pair * kRowBytes, vector),
                 Panels::at(panel + (2 * pair + 1) * kRowBytes, vector));
          });
        }
        if (depth % 2 == 0) return;
        for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
          body(depth / 2, vector, Panels::at(panel + (depth - 1) * kRowBytes, vector), Floats{});
        });
      };
      Floats squares[2][kVectors];
      for_each_cell<2, kVectors>(
          [&](int half, int vector) { squares[half][vector] = splat<Floats>(kLeastSquares); });
      for_each_pair([&](int64_t /*pair*/, int vector, Floats upper, Floats lower) {
        squares[0][vector] += upper * upper;
        squares[1][vector] += lower * lower;
      });
      float* scales = target + matrix.depth / 2 * kColumns;
      Floats inverses[kVectors];
      for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
        store(scales + vector * kLanes, squares[0][vector] + squares[1][vector]);
      });
      for (int index = 0; index < kColumns; ++index) {
        scales[index] = __builtin_sqrtf(scales[index]) * (1 / kLength);
      }
      for_each_cell<1, kVectors>([&](int /*row*/, int vector) {
        inverses[vector] = 1.0F / load<Floats>(scales + vector * kLanes);
      });
      for_each_pair([&](int64_t pair, int vector, Floats upper, Floats lower) {
        if constexpr (Panels::kBits < 32) {
          prefetch_ahead<1>(panel + (pair * kVectors + vector) * 4 * kLanes, matrix.prefetch_bytes);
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
          const float* panel = matrix + turn.column * (depth / 2 + 1);
          tile<Rows, Accumulate>(matmul, panel, panel + depth / 2 * kColumns, turn);
        });
  }
};

}  // namespace dyno::simd
