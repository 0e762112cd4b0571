#pragma once

#include "compute/kernels/cpu/attention_fixed_point.h"

namespace dyno::simd {

// Up to this many query rows read the cache as it lies. With more, converting a block once beats
// converting it in every tile.
inline constexpr int kMaxStreamedRows = 16;
// This many rows go through a block together. Their queries and a panel of keys fit in L1.
inline constexpr int kBandRows = 24;

// One block of keys and values, converted for many query rows: to floats or, for wide heads, to
// 16-bit fixed point.
template <class Isa>
class ConvertedBlock {
  using Expanded = FloatPanels<Isa, TensorType::kF32>;
  using Fixed = FixedPoint<Isa>;

  // Narrower heads spend so much of their time in the softmax that they keep full precision.
  static constexpr int kMinFixedPointSize = 256;
  static constexpr int kWeightFloats = Fixed::row_floats(kPositions);

 public:
  // Returns how many floats of memory it needs, which make a whole number of cache lines.
  static int64_t floats(int64_t rows, int key_size, int value_size) {
    const int widest = padded_head(larger(key_size, value_size));
    if (!is_fixed_point(key_size, value_size)) return int64_t{2} * widest * kPositions;
    return int64_t{3} * widest * kPositions + kBandRows * kWeightFloats +
           rows * Fixed::row_floats(key_size);
  }

  // `value_size` must be padded.
  ConvertedBlock(float* memory, int key_size, int value_size)
      : key_size_(key_size),
        value_size_(value_size),
        is_fixed_point_(is_fixed_point(key_size, value_size)),
        matrix_floats_(int64_t{padded_head(larger(key_size, value_size))} * kPositions),
        keys_(memory),
        values_(keys_ + matrix_floats_),
        weights_(values_ + 2 * matrix_floats_),
        queries_(weights_ + kBandRows * kWeightFloats) {}

  // Call this before the first block. The queries are [row][padded key size].
  void set_queries(const float* queries, int64_t rows) {
    float_queries_ = queries;
    for (int64_t row = 0; is_fixed_point_ && row < rows; ++row) {
      Fixed::round_row(queries + row * key_size_, key_size_,
                       queries_ + row * Fixed::row_floats(key_size_));
    }
  }

  // `source` is either FloatPanels, or a function that writes F32 panels to its argument.
  template <class Source>
  void set_keys(const Source& source) {
    convert(source, key_size_, key_size_, kPositions, keys_);
  }
  template <class Source>
  void set_values(const Source& source, int positions) {
    convert(source, kPositions, positions, value_size_, values_);
  }

  // Both take up to kBandRows rows. Scores and weights are [row][kPositions].
  void score(int64_t first_row, int rows, int positions, float* scores) const {
    const int columns = round_up(positions, kPanelColumns<Isa>);
    const int64_t stride = is_fixed_point_ ? Fixed::row_floats(key_size_) : padded_head(key_size_);
    const float* queries = (is_fixed_point_ ? queries_ : float_queries_) + first_row * stride;
    multiply<false>({queries, stride, rows, key_size_, columns, scores, kPositions}, keys_,
                    key_size_);
  }

  void gather(const float* weights, int rows, int positions, float* outputs) const {
    for (int row = 0; is_fixed_point_ && row < rows; ++row) {
      Fixed::round_row(weights + row * kPositions, kPositions, weights_ + row * kWeightFloats);
    }
    multiply<true>(
        {is_fixed_point_ ? weights_ : weights, is_fixed_point_ ? kWeightFloats : kPositions, rows,
         positions, value_size_, outputs, value_size_},
        values_, kPositions);
  }

 private:
  static bool is_fixed_point(int key_size, int value_size) {
    return HasWordDot<Isa> && key_size >= kMinFixedPointSize && key_size % 64 == 0 &&
           value_size % 64 == 0;
  }

  template <class Source>
  void convert(const Source& source, int depth, int used_depth, int columns, float* target) const {
    if constexpr (requires { source(target); }) {
      float* expanded = is_fixed_point_ ? values_ + matrix_floats_ : target;
      source(expanded);
      round_if_fixed(Expanded{reinterpret_cast<const uint8_t*>(expanded), depth}, used_depth,
                     columns, target);
    } else if (is_fixed_point_) {
      round_if_fixed(source, used_depth, columns, target);
    } else {
      expand(source, int64_t{depth} * columns, target);
    }
  }

  template <class Panels>
  void round_if_fixed(const Panels& matrix, int depth, int columns, float* target) const {
    if constexpr (HasWordDot<Isa>) {
      if (is_fixed_point_) Fixed::round_matrix(matrix, depth, columns, target);
    }
  }

  template <class Panels>
  static void expand(const Panels matrix, int64_t count, float* target) {
    for (int64_t first = 0; first < count; first += 32) {
      const uint8_t* line = matrix.data + 2 * first;
      prefetch_ahead<1>(line);
      for_each_cell<1, 32 / Isa::kLanes>([&](int /*row*/, int vector) {
        store(target + first + vector * Isa::kLanes, Panels::at(line, vector));
      });
    }
  }

  template <bool Accumulate>
  void multiply(const AttentionMatmul& matmul, const float* matrix, int depth) const {
    if constexpr (HasWordDot<Isa>) {
      if (is_fixed_point_) return Fixed::template multiply<Accumulate>(matmul, matrix, depth);
    }
    multiply_panels<Isa, Accumulate>(matmul,
                                     Expanded{reinterpret_cast<const uint8_t*>(matrix), depth});
  }

  const int key_size_;
  const int value_size_;
  const bool is_fixed_point_;
  const int64_t matrix_floats_;
  float* const keys_;
  // In fixed point, the values are followed by room for a matrix on its way there, and then by
  // rounded rows of softmax weights and of queries.
  float* const values_;
  float* const weights_;
  float* const queries_;
  const float* float_queries_ = nullptr;
};

}  // namespace dyno::simd
