#pragma once

#include "compute/kernels/cpu/strided_rows.h"

// Attention's two matmuls for a few query rows, read directly from llama.cpp's KV cache. They take
// a few positions through every head before the next few, which is that cache's order in memory.
namespace dyno::simd {

inline constexpr int kStreamedRows = 4;

struct StreamedBlock {
  const StridedRows& stored;
  const int64_t* offsets;  // These are the byte offsets of each position's first head.
  int positions;
  int heads;
  int head_rows;   // In the arrays below, heads are this many rows apart.
  int rows;        // This many rows of each head are computed. It is a multiple of kStreamedRows.
  float* scores;   // [row][kPositions]
  float* vectors;  // These are the queries or the outputs, as [row][stored.size].
};

template <class Isa, TensorType Type>
class StreamedTiles {
  using Floats = typename Isa::Floats;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kScoredPositions = kLanes / kStreamedRows;
  static constexpr int kGatheredPositions = 16;
  static constexpr int kAheadPositions = 16;
  static constexpr int kBytesPer32Values = Type == TensorType::kQ8_0   ? 34
                                           : Type == TensorType::kQ4_0 ? 18
                                                                       : 64;

  // Prefetches kAheadPositions ahead, in memory order and at the pace of the tiles.
  class Lookahead {
   public:
    DYNO_INLINE Lookahead(const StreamedBlock& block, int position)
        : next_(block.stored.data + block.offsets[position] +
                kAheadPositions * block.stored.position_bytes),
          run_bytes_(block.heads * block.stored.head_bytes),
          gap_bytes_(block.stored.position_bytes - run_bytes_),
          run_end_(next_ + run_bytes_) {}

    template <int Values>
    DYNO_INLINE void fetch() {
      constexpr int kBytes = Values * kBytesPer32Values / 32;
      prefetch_ahead<kBytes>(next_, 0);
      next_ += kBytes;
      if (next_ < run_end_) return;
      next_ += gap_bytes_;
      run_end_ += gap_bytes_ + run_bytes_;
    }

   private:
    const uint8_t* next_;
    int64_t run_bytes_;
    int64_t gap_bytes_;
    const uint8_t* run_end_;
  };

  DYNO_INLINE static void score_tile(const StreamedBlock& block, const uint8_t* keys, int position,
                                     int64_t first_row, Lookahead* ahead) {
    const int64_t size = block.stored.size;
    const float* queries = block.vectors + first_row * size;
    Floats sums[kLanes] = {};
    for (int64_t column = 0; column < size; column += kLanes) {
      if (ahead != nullptr) ahead->template fetch<kScoredPositions * kLanes>();
      for_each_cell<kScoredPositions, kStreamedRows>([&](int index, int row) {
        sums[row * kScoredPositions + index] +=
            load_from_row<Isa, Type>(keys + block.offsets[position + index], column) *
            load<Floats>(queries + row * size + column);
      });
    }
    float totals[kLanes];
    store(totals, sum_each<Isa>(sums));
    DYNO_UNROLL
    for (int row = 0; row < kStreamedRows; ++row) {
      __builtin_memcpy(block.scores + (first_row + row) * kPositions + position,
                       totals + row * kScoredPositions, kScoredPositions * sizeof(float));
    }
  }

  template <int Vectors>
  DYNO_INLINE static void gather_tile(const StreamedBlock& block, const uint8_t* values,
                                      int position, int64_t first_row, int64_t column,
                                      Lookahead* ahead) {
    const auto output = [&](int row, int vector) {
      return block.vectors + (first_row + row) * block.stored.size + column + vector * kLanes;
    };
    const float* weights = block.scores + first_row * kPositions;
    Floats sums[kStreamedRows][Vectors];
    for_each_cell<kStreamedRows, Vectors>(
        [&](int row, int vector) { sums[row][vector] = load<Floats>(output(row, vector)); });
#pragma GCC unroll 1
    for (int64_t index = position; index < position + kGatheredPositions; ++index) {
      if (ahead != nullptr) ahead->template fetch<Vectors * kLanes>();
      for_each_cell<Vectors, kStreamedRows>([&](int vector, int row) {
        sums[row][vector] +=
            load_from_row<Isa, Type>(values + block.offsets[index], column + vector * kLanes) *
            weights[row * kPositions + index];
      });
    }
    for_each_cell<kStreamedRows, Vectors>(
        [&](int row, int vector) { store(output(row, vector), sums[row][vector]); });
  }

  // Calls tile(head's data, position, first row, lookahead). Only each head's first tile gets the
  // lookahead.
  template <int Positions, class Tile>
  DYNO_INLINE static void for_each_tile(const StreamedBlock& block, int end, Tile tile) {
    for (int position = 0; position < end; position += Positions) {
      Lookahead ahead(block, position);
      for (int64_t head = 0; head < block.heads; ++head) {
        for (int row = 0; row < block.rows; row += kStreamedRows) {
          tile(block.stored.data + head * block.stored.head_bytes, position,
               head * block.head_rows + row, row == 0 ? &ahead : nullptr);
        }
      }
    }
  }

 public:
  [[gnu::flatten]] static void score(const StreamedBlock& given) {
    const StreamedBlock block = given;
    for_each_tile<kScoredPositions>(
        block, kPositions, [&](const uint8_t* keys, int position, int64_t row, Lookahead* ahead) {
          score_tile(block, keys, position, row, ahead);
        });
  }

  [[gnu::flatten]] static void gather(const StreamedBlock& given) {
    const StreamedBlock block = given;
    constexpr int kVectors = Isa::kAttentionTileVectors;
    for_each_tile<kGatheredPositions>(
        block, block.positions,
        [&](const uint8_t* values, int position, int64_t row, Lookahead* ahead) {
          int column = 0;
          for (; column + kVectors * kLanes <= block.stored.size; column += kVectors * kLanes) {
            gather_tile<kVectors>(block, values, position, row, column, ahead);
          }
          for (; column < block.stored.size; column += kLanes) {
            gather_tile<1>(block, values, position, row, column, ahead);
          }
        });
  }
};

// The functions that read a block of one KV cache type.
struct StridedReaders {
  using Expand = void (*)(const uint8_t* data, const int64_t* offsets, int size, float* target);
  Expand expand_keys;
  Expand expand_values;
  void (*score)(const StreamedBlock& block);
  void (*gather)(const StreamedBlock& block);
};

template <class Isa, TensorType Type>
inline constexpr StridedReaders kStridedReaders{
    StridedBlock<Isa, Type>::expand_keys, StridedBlock<Isa, Type>::expand_values,
    StreamedTiles<Isa, Type>::score, StreamedTiles<Isa, Type>::gather};

// `type` must be one of kStridedCacheTypes.
template <class Isa>
const StridedReaders& readers_for(TensorType type) {
  using enum TensorType;
  if (type == kF16) return kStridedReaders<Isa, kF16>;
  if (type == kBF16) return kStridedReaders<Isa, kBF16>;
  return type == kQ8_0 ? kStridedReaders<Isa, kQ8_0> : kStridedReaders<Isa, kQ4_0>;
}

}  // namespace dyno::simd
