#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "compute/kernels/matrix_kernels.h"

namespace dyno::simd {

// A register tile multiplies a few panels by a few tokens, over a range of columns.
struct MatmulTile {
  const uint8_t* weights;
  int64_t panel_stride;
  int panel_rows;  // The first rows of adjacent panels are this many rows apart.
  const uint8_t* const* inputs;
  int first_column;
  int columns;
  float* outputs;
  int64_t output_stride;
  int rows;  // This many rows are left in the task, which may be fewer than the panels hold.
  bool accumulate;
  // These weights belong to a later tile, and are prefetched into L2 during this one.
  const uint8_t* upcoming;
  int64_t prefetch_bytes;  // This distance applies to weights that stream from memory.
};

// A tile prefetches this much of the upcoming weights for each of its columns.
inline constexpr int kUpcomingBytesPerColumn = 4;

// Call this once for every `Columns` columns.
template <int Columns>
DYNO_INLINE void prefetch_upcoming(const uint8_t*& upcoming) {
  DYNO_UNROLL
  for (int offset = 0; offset < Columns * kUpcomingBytesPerColumn; offset += 64) {
    __builtin_prefetch(upcoming + offset, 0, 2);
  }
  upcoming += Columns * kUpcomingBytesPerColumn;
}

template <class Isa>
[[gnu::noinline]] void store_totals(const MatmulTile& tile, const typename Isa::Floats* totals,
                                    int tokens, int panels) {
  using Floats = typename Isa::Floats;
  for (int token = 0; token < tokens; ++token) {
    for (int panel = 0; panel < panels && panel * tile.panel_rows < tile.rows; ++panel) {
      float* output = tile.outputs + token * tile.output_stride + panel * tile.panel_rows;
      const int rows = tile.rows - panel * tile.panel_rows;
      const Floats before = tile.accumulate ? load_some<Isa>(output, rows) : Floats{};
      store_some<Isa>(output, before + totals[token * panels + panel], rows);
    }
  }
}

template <class Isa, int Tokens, int Panels>
DYNO_INLINE void store_tile(const MatmulTile& tile,
                            const typename Isa::Floats (&totals)[Tokens][Panels]) {
  typename Isa::Floats copy[Tokens * Panels];  // Passing `totals` would keep them out of registers.
  for_each_cell<Tokens, Panels>(
      [&](int token, int panel) { copy[token * Panels + panel] = totals[token][panel]; });
  store_totals<Isa>(tile, copy, Tokens, Panels);
}

}  // namespace dyno::simd
