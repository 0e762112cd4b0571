#pragma once

#include "compute/kernels/cpu/strided_rows.h"

// Attention's two matmuls for a few query rows, read directly from llama.cpp's KV cache. They take
// a few positions through every head before the next few, which is that cache's order in memory.
namespace dyno::simd {

// Tiles are a multiple of this many rows high.
inline constexpr int kStreamedRows = 2;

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
  static constexpr int kMaxRowSteps = Isa::kAttentionTileRows / kStreamedRows;
  static constexpr int kScoredPositions = kLanes / 4;
  static constexpr int kGatheredVectors = Isa::kAttentionTileVectors;
  // Each tile of rows passes over this many positions, which stay in L1 with its queries or
  // outputs.
  static constexpr int kChunkPositions = 16;
  static constexpr int kBytesPer32Values = Type == TensorType::kQ8_0   ? 34
                                           : Type == TensorType::kQ4_0 ? 18
                                                                       : 64;

  // Prefetches the next chunk in memory order. The `tiles` that share a head each fetch a part.
  class Lookahead {
   public:
    DYNO_INLINE Lookahead(const StreamedBlock& block, int position, int step_values, int tiles)
        : next_(block.stored.data + block.offsets[position] +
                kChunkPositions * block.stored.position_bytes),
          pace_(divide_up(step_values * kBytesPer32Values, 32 * tiles)),
          run_bytes_(block.heads * block.stored.head_bytes),
          gap_bytes_(block.stored.position_bytes - run_bytes_),
          // Without gaps there is one endless run, and so no branch to mispredict.
          left_in_run_(gap_bytes_ == 0 ? INT64_MAX : run_bytes_) {}

    template <int Values>
    DYNO_INLINE void fetch() {
      prefetch_ahead<Values * kBytesPer32Values / 32>(next_, 0);
      next_ += pace_;
      left_in_run_ -= pace_;
      if (left_in_run_ > 0) return;
      next_ += gap_bytes_;
      left_in_run_ += run_bytes_;
    }

   private:
    const uint8_t* next_;
    int64_t pace_;
    int64_t run_bytes_;
    int64_t gap_bytes_;
    int64_t left_in_run_;
  };

  // The place of a tile of rows on one head's chunk.
  struct Strip {
    const uint8_t* data;
    const int64_t* offsets;
    int64_t size;
    float* scores;
    float* vectors;
  };

  template <int Rows>
  [[gnu::noinline, gnu::flatten]] static void score_strip(const Strip strip, Lookahead& shared) {
    constexpr int kSquares = divide_up(Rows * kScoredPositions, kLanes);
    Lookahead ahead = shared;
    for (int position = 0; position < kChunkPositions; position += kScoredPositions) {
      Floats sums[kSquares][kLanes];
      for_each_cell<kSquares, kLanes>([&](int square, int lane) { sums[square][lane] = Floats{}; });
      for (int64_t column = 0; column < strip.size; column += 16) {
        ahead.template fetch<kScoredPositions * 16>();
        for_each_cell<1, 16 / kLanes>([&](int /*row*/, int part) {
          const int64_t first = column + part * kLanes;
          Floats keys[kScoredPositions];
          for_each_cell<1, kScoredPositions>([&](int /*row*/, int index) {
            keys[index] = load_from_row<Isa, Type>(strip.data + strip.offsets[position + index],
                                                   column, part);
          });
          for_each_cell<1, Rows>([&](int /*one*/, int row) {
            auto query = load<Floats>(strip.vectors + row * strip.size + first);
            Isa::pin(query);  // GCC would otherwise load it again for each position.
            for_each_cell<1, kScoredPositions>([&](int /*row*/, int index) {
              sums[row / 4][row % 4 * kScoredPositions + index] += keys[index] * query;
            });
          });
        });
      }
      float totals[kSquares * kLanes];
      for_each_cell<1, kSquares>([&](int /*row*/, int square) {
        store(totals + square * kLanes, sum_each<Isa>(sums[square]));
      });
      DYNO_UNROLL
      for (int row = 0; row < Rows; ++row) {
        __builtin_memcpy(strip.scores + row * kPositions + position,
                         totals + row * kScoredPositions, kScoredPositions * sizeof(float));
      }
    }
    shared = ahead;
  }

  template <int Rows, int Vectors>
  DYNO_INLINE static void gather_tile(const Strip& strip, int64_t column, Lookahead& ahead) {
    const auto output = [&](int row, int vector) {
      return strip.vectors + row * strip.size + column + vector * kLanes;
    };
    Floats sums[Rows][Vectors];
    for_each_cell<Rows, Vectors>(
        [&](int row, int vector) { sums[row][vector] = load<Floats>(output(row, vector)); });
#pragma GCC unroll 1
    for (int64_t index = 0; index < kChunkPositions; ++index) {
      ahead.template fetch<Vectors * kLanes>();
      Floats values[Vectors];
      for_each_cell<1, Vectors>([&](int /*row*/, int vector) {
        values[vector] =
            load_from_row<Isa, Type>(strip.data + strip.offsets[index], column, vector);
      });
      for_each_cell<Rows, Vectors>([&](int row, int vector) {
        sums[row][vector] += values[vector] * strip.scores[row * kPositions + index];
      });
    }
    for_each_cell<Rows, Vectors>(
        [&](int row, int vector) { store(output(row, vector), sums[row][vector]); });
  }

  template <int Rows>
  [[gnu::noinline, gnu::flatten]] static void gather_strip(const Strip strip, Lookahead& shared) {
    Lookahead ahead = shared;
    int64_t column = 0;
    for (; column + kGatheredVectors * kLanes <= strip.size; column += kGatheredVectors * kLanes) {
      gather_tile<Rows, kGatheredVectors>(strip, column, ahead);
    }
    if constexpr (kGatheredVectors * kLanes > kStridedHeadStep) {
      for (; column < strip.size; column += kLanes) gather_tile<Rows, 1>(strip, column, ahead);
    }
    shared = ahead;
  }

  // Calls body(Constant<Rows>, strip, lookahead) for tiles of nearly equal heights. Each step of a
  // tile reads `step_values` values.
  template <class Body>
  DYNO_INLINE static void for_each_strip(const StreamedBlock& block, int end, int step_values,
                                         Body body) {
    const int steps = block.rows / kStreamedRows;
    const int tiles = divide_up(steps, kMaxRowSteps);
    const int64_t size = block.stored.size;
    for (int position = 0; position < end; position += kChunkPositions) {
      Lookahead ahead(block, position, step_values, tiles);
      for (int64_t head = 0; head < block.heads; ++head) {
        int64_t row = head * block.head_rows;
        for (int tile = 0; tile < tiles; ++tile) {
          const int own = steps / tiles + (tile < steps % tiles ? 1 : 0);
          const Strip strip{block.stored.data + head * block.stored.head_bytes,
                            block.offsets + position, size,
                            block.scores + row * kPositions + position, block.vectors + row * size};
          with_constant<kMaxRowSteps>(own, [&]<int Steps>(Constant<Steps>) {
            body(Constant<Steps * kStreamedRows>{}, strip, ahead);
          });
          row += own * kStreamedRows;
        }
      }
    }
  }

 public:
  static void score(const StreamedBlock& block) {
    for_each_strip(block, kPositions, kScoredPositions * 16,
                   []<int Rows>(Constant<Rows>, const Strip& strip, Lookahead& ahead) {
                     score_strip<Rows>(strip, ahead);
                   });
  }

  static void gather(const StreamedBlock& block) {
    for_each_strip(block, block.positions, kGatheredVectors * kLanes,
                   []<int Rows>(Constant<Rows>, const Strip& strip, Lookahead& ahead) {
                     gather_strip<Rows>(strip, ahead);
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
