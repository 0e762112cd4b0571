#pragma once

#include "compute/kernels/cpu/float_values.h"
#include "compute/kernels/cpu/matmul_tile.h"

// Packs and multiplies F32, F16, BF16 and F8_E4M3 weights. A panel stores its columns in order,
// each as one vector with a row in each lane.
namespace dyno::simd {

template <class Isa>
struct FloatInput {
  static int64_t bytes(int columns) { return columns * int64_t{sizeof(float)}; }

  static void prepare(const float* values, int columns, uint8_t* prepared) {
    __builtin_memcpy(prepared, values, columns * sizeof(float));
  }
};

template <class Isa, TensorType Type, bool FromMemory>
struct FloatWeights {
  using Values = FloatValues<Isa, Type>;
  static constexpr bool kFromMemory = FromMemory;
  static constexpr int kBlockColumns = 1;
  static constexpr int kStoredBlockBytes = Values::kBytes;
  static constexpr int kBlockBytes = Values::kBytes * Isa::kLanes;

  DYNO_INLINE static typename Isa::Floats at(const uint8_t* block, int /*column*/) {
    return Values::load_vector(block);
  }

  // Returns a vector of one row's weights, from `column` on, out of the layout that they are stored
  // in.
  DYNO_INLINE static typename Isa::Floats from_row(const uint8_t* row, int64_t column) {
    return Values::load_vector(row + column * Values::kBytes);
  }

  static void pack_panel(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    for (int column = 0; column < columns; ++column, packed += kBlockBytes) {
      DYNO_UNROLL
      for (int lane = 0; lane < Isa::kLanes; ++lane) {
        const int64_t index = int64_t{smaller(lane, rows - 1)} * columns + column;
        __builtin_memcpy(packed + lane * Values::kBytes, stored + index * Values::kBytes,
                         Values::kBytes);
      }
    }
  }

  template <class Packed>
  static void expand(const uint8_t* packed, int blocks, uint8_t* __restrict expanded) {
    for (; blocks > 0; --blocks, packed += Packed::kBlockBytes) {
      prefetch_ahead<Packed::kBlockBytes>(packed);
#pragma GCC unroll 2
      for (int column = 0; column < Packed::kBlockColumns; ++column, expanded += kBlockBytes) {
        store(expanded, Packed::at(packed, column));
      }
    }
  }
};

template <class Isa, class Weights, int Panels, int Tokens>
struct FloatTile {
  using Floats = typename Isa::Floats;

  DYNO_INLINE static void multiply_add(Floats& total, Floats weights, const float* input) {
    if constexpr (requires { Isa::dot_bfloats; }) {
      total = Isa::dot_bfloats(total, weights, splat<typename Isa::Words>(load<uint32_t>(input)));
    } else {
      total += weights * *input;
    }
  }

  [[gnu::noinline, gnu::flatten]] static void multiply(const MatmulTile& tile) {
    const float* inputs[Tokens];
    DYNO_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      inputs[token] = reinterpret_cast<const float*>(tile.inputs[token]) + tile.first_column;
    }
    Floats totals[Tokens][Panels] = {};
    const uint8_t* upcoming = tile.upcoming;
    const uint8_t* block = tile.weights;
#pragma GCC unroll 2
    for (int64_t first = 0; first < tile.columns; first += Weights::kBlockColumns) {
      if (!Weights::kFromMemory && first % 16 == 0) prefetch_upcoming<16>(upcoming);
      DYNO_UNROLL
      for (int panel = 0; Weights::kFromMemory && panel < Panels; ++panel) {
        prefetch_ahead<Weights::kBlockBytes>(block + panel * tile.panel_stride,
                                             tile.prefetch_bytes);
      }
#pragma GCC unroll 2
      for (int column = 0; column < Weights::kBlockColumns; ++column) {
        Floats weights[Panels];
        DYNO_UNROLL
        for (int panel = 0; panel < Panels; ++panel) {
          weights[panel] = Weights::at(block + panel * tile.panel_stride, column);
        }
        for_each_cell<Tokens, Panels>([&](int token, int panel) {
          multiply_add(totals[token][panel], weights[panel], inputs[token] + first + column);
        });
      }
      block += Weights::kBlockBytes;
    }
    store_tile<Isa>(tile, totals);
  }
};

}  // namespace dyno::simd
