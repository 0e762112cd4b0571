#pragma once

#include "compute/kernels/cpu/cache_layout.h"
#include "compute/kernels/cpu/quantized_input.h"

// Register tiles for attention's two matmuls: queries times keys, and softmax weights times values.
namespace dyno::simd {

// A tile may read a block column by column, so it prefetches the bytes in memory order instead. It
// stays at least this far ahead, and at least one whole matrix.
inline constexpr int64_t kCachePrefetchBytes = 8192;

// results[row][column...] (+)= factors[row][...depth] * source[...depth][column...], in registers.
template <class Isa, int Rows, int Vectors, bool Accumulate, class Source>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const float* factors, int64_t stride,
                                                   const Source source, int depth, int column,
                                                   float* results, int64_t result_stride) {
  using Floats = typename Isa::Floats;
  const auto result = [&](int row, int vector) {
    return results + row * result_stride + column + vector * Isa::kLanes;
  };
  Floats sums[Rows][Vectors];
  for_each_cell<Rows, Vectors>([&](int row, int vector) {
    sums[row][vector] = Accumulate ? load<Floats>(result(row, vector)) : Floats{};
  });
  constexpr int kStepBytes = Vectors * Isa::kLanes * Source::kBytes;
  const uint8_t* ahead = source.data + int64_t{column} * depth * Source::kBytes +
                         larger(kCachePrefetchBytes, depth * source.width * Source::kBytes);
  for (int64_t step = 0; step < depth; ++step) {
    // F32 data has just been expanded, so it is in cache and needs no prefetch.
    if constexpr (Source::kBytes < 4) prefetch_ahead<kStepBytes>(ahead, step * kStepBytes);
    Floats vectors[Vectors];
    DYNO_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      vectors[vector] = source.at(step, column + vector * Isa::kLanes);
    }
    for_each_cell<Rows, Vectors>([&](int row, int vector) {
      sums[row][vector] += vectors[vector] * factors[row * stride + step];
    });
  }
  for_each_cell<Rows, Vectors>(
      [&](int row, int vector) { store(result(row, vector), sums[row][vector]); });
}

// results[rows][columns] (+)= factors[rows][depth] * source[depth][columns]
template <class Isa, bool Accumulate, int Vectors = Isa::kAttentionTileVectors, class Source>
void multiply_rows(const float* factors, int64_t stride, int rows, const Source& source, int depth,
                   int columns, float* results, int64_t result_stride) {
  with_constant<Isa::kAttentionTileRows>(rows, [&]<int Rows>(Constant<Rows>) {
    int column = 0;
    for (; column + Vectors * Isa::kLanes <= columns; column += Vectors * Isa::kLanes) {
      multiply_tile<Isa, Rows, Vectors, Accumulate>(factors, stride, source, depth, column, results,
                                                    result_stride);
    }
    if constexpr (Accumulate && Source::kBytes > 1) {
      for (; column < columns; column += Isa::kLanes) {
        multiply_tile<Isa, Rows, 1, true>(factors, stride, source, depth, column, results,
                                          result_stride);
      }
    }
  });
}

template <class Isa>
using RoundedQuery = QuantizedInput<Isa, kScaledDimensions, kScaledDimensions, Isa::kWideOffset>;

inline constexpr int kScoredVectors = 2;

// Multiplies queries by the Q8_0 keys from `position` on. The queries are quantized to 8 bits, as
// llama.cpp does for such keys.
template <class Isa, int Rows>
[[gnu::noinline, gnu::flatten]] void score_tile(const RoundedQuery<Isa>* queries, int64_t groups,
                                                const QuantizedKeys<Isa> keys, int position,
                                                float* scores) {
  using Words = typename Isa::Words;
  constexpr int kGroupSteps = kScaledDimensions / 4;
  constexpr int kStepBytes = kScoredVectors * sizeof(Words);
  typename Isa::Floats totals[Rows][kScoredVectors] = {};
  const uint8_t* ahead = keys.data + position * groups * kScaledDimensions + kCachePrefetchBytes;
  for (int64_t group = 0; group < groups; ++group, ++queries) {
    Words sums[Rows][kScoredVectors];
    for_each_cell<Rows, kScoredVectors>([&](int row, int vector) {
      sums[row][vector] = splat<Words>(queries[row * groups].starts[0]);
    });
    prefetch_ahead<1>(keys.scales + (group * kPositions + position) * 2, kCachePrefetchBytes);
    for (int64_t step = 0; step < kGroupSteps; ++step, ahead += kStepBytes) {
      prefetch_ahead<kStepBytes>(ahead, 0);
      for_each_cell<Rows, kScoredVectors>([&](int row, int vector) {
        sums[row][vector] = Isa::template dot<true>(
            sums[row][vector],
            keys.step(group * kGroupSteps + step, position + vector * Isa::kLanes),
            splat<Words>(load<uint32_t>(queries[row * groups].codes + 4 * step)));
      });
    }
    for_each_cell<Rows, kScoredVectors>([&](int row, int vector) {
      totals[row][vector] +=
          to_floats<Isa>(Isa::template dot_result<true>(sums[row][vector])) *
          (keys.scales_from(group, position + vector * Isa::kLanes) * queries[row * groups].scale);
    });
  }
  for_each_cell<Rows, kScoredVectors>([&](int row, int vector) {
    store(scores + row * kPositions + position + vector * Isa::kLanes, totals[row][vector]);
  });
}

}  // namespace dyno::simd
