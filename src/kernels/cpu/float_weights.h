#pragma once

#include "kernels/cpu/product_tile.h"

// F32, F16 and BF16 weights. A panel is a row of columns, each with a value for every lane.
namespace dyno::simd {

template <class Isa, TensorType Type>
struct FloatValues {
  static constexpr int kBytes = Type == TensorType::kF32 ? 4 : 2;

  DYNO_INLINE static typename Isa::Floats load_vector(const uint8_t* source) {
    if constexpr (Type == TensorType::kF32) return load<typename Isa::Floats>(source);
    if constexpr (Type == TensorType::kF16) return Isa::load_halves(source);
    return typename Isa::Floats(Isa::load_shorts(source) << 16);
  }
};

template <class Isa>
struct FloatInput {
  static int64_t bytes(int columns) { return columns * int64_t{sizeof(float)}; }

  static void prepare(const float* values, int columns, uint8_t* prepared) {
    __builtin_memcpy(prepared, values, columns * sizeof(float));
  }
};

template <class Isa, TensorType Type, bool FromMemory>
struct FloatWeights : FloatValues<Isa, Type> {
  using Values = FloatValues<Isa, Type>;
  static constexpr bool kFromMemory = FromMemory;
  static constexpr int kBlockBytes = Values::kBytes * Isa::kLanes;  // A block is one column.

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
  static void expand(const uint8_t* packed, int columns, uint8_t* expanded) {
    for (int column = 0; column < columns; ++column) {
      prefetch_ahead<1>(packed + column * Packed::kBlockBytes);
      store(expanded + column * kBlockBytes,
            Packed::load_vector(packed + column * Packed::kBlockBytes));
    }
  }
};

template <class Isa, class Weights, int Panels, int Tokens>
struct FloatTile {
  using Floats = typename Isa::Floats;

  [[gnu::noinline, gnu::flatten]] static void multiply(const ProductTile& tile) {
    const float* inputs[Tokens];
    DYNO_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      inputs[token] = reinterpret_cast<const float*>(tile.inputs[token]) + tile.first_column;
    }
    Floats totals[Tokens][Panels] = {};
    const uint8_t* upcoming = tile.upcoming;
#pragma GCC unroll 2
    for (int64_t column = 0; column < tile.columns; ++column) {
      if (!Weights::kFromMemory && column % 16 == 0) prefetch_upcoming<16>(upcoming);
      Floats weights[Panels];
      DYNO_UNROLL
      for (int panel = 0; panel < Panels; ++panel) {
        const uint8_t* source =
            tile.weights + panel * tile.panel_stride + column * Weights::kBlockBytes;
        if constexpr (Weights::kFromMemory) prefetch_ahead<1>(source);
        weights[panel] = Weights::load_vector(source);
      }
      for_each_cell<Tokens, Panels>([&](int token, int panel) {
        totals[token][panel] += weights[panel] * inputs[token][column];
      });
    }
    store_tile<Isa>(tile, totals);
  }
};

}  // namespace dyno::simd
