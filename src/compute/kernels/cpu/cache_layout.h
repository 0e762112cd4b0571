#pragma once

#include "base/arithmetic.h"
#include "compute/kernels/attention_kernels.h"
#include "compute/kernels/cpu/float_values.h"

// This is the layout of one block of a KV head's cache. Keys are transposed, [dimension][position],
// and values are not, [position][dimension]. Scores and outputs are then both sums of a broadcast
// scalar times whole vectors, so attention needs no horizontal adds.
//
// Each matrix is cut into panels as wide as a register tile, and stored panel by panel. A tile then
// reads one run of memory. Whole rows of a wide head would all fall in the same few sets of L1.
namespace dyno::simd {

inline constexpr int kPositions = kCacheBlockPositions;

template <class Isa>
inline constexpr int kPanelColumns = Isa::kAttentionTileVectors* Isa::kLanes;

// Rows of values are padded to whole vectors on every instruction set.
DYNO_INLINE constexpr int padded_head(int head_size) {
  return round_up(head_size, 16);
}

// Returns where a number lies in a matrix of `depth` rows and `width` columns. The columns that
// fill no whole panel are in panels of one vector.
template <class Isa>
DYNO_INLINE int64_t index_in_panels(uint64_t row, uint64_t column, uint64_t depth, uint64_t width) {
  const uint64_t panel =
      (column | (kPanelColumns<Isa> - 1)) < width ? kPanelColumns<Isa> : Isa::kLanes;
  const uint64_t inside = column & (panel - 1);
  return static_cast<int64_t>((column - inside) * depth + row * panel + inside);
}

// The prefetch runs this many bytes ahead of the tiles. Several tiles may share a panel's prefetch,
// and the first of them reads all of it, so the distance is at least a panel of keys.
template <class Isa>
DYNO_INLINE int64_t prefetch_distance(int head_size, int bits) {
  return larger<int64_t>(8192, int64_t{head_size} * kPanelColumns<Isa> * bits / 8);
}

// A matrix in panels, from which whole vectors are read as floats.
template <class Isa, TensorType Type>
struct FloatPanels {
  using Values = FloatValues<Isa, Type>;
  static constexpr int kBits = 8 * Values::kBytes;
  static constexpr int kVectors = Isa::kAttentionTileVectors;

  const uint8_t* data;
  int64_t depth;
  int64_t prefetch_bytes = 0;

  DYNO_INLINE static typename Isa::Floats at(const uint8_t* panel_row, int vector) {
    return Values::load_vector(panel_row + vector * Isa::kLanes * Values::kBytes);
  }
};

template <class Isa, TensorType Type>
struct FloatCache {
  using Panels = FloatPanels<Isa, Type>;
  static constexpr bool kIsQuantized = false;

  DYNO_INLINE static int64_t key_bytes(int head_size) {
    return int64_t{head_size} * kPositions * 2;
  }
  static int64_t block_bytes(int head_size) {
    return key_bytes(head_size) + key_bytes(padded_head(head_size));
  }
  DYNO_INLINE static Panels keys(const uint8_t* block, int head_size) {
    return {block, head_size, prefetch_distance<Isa>(head_size, 16)};
  }
  DYNO_INLINE static Panels values(const uint8_t* block, int head_size) {
    return {block + key_bytes(head_size), kPositions, prefetch_distance<Isa>(head_size, 16)};
  }

  static void store_position(const float* key, const float* value, int head_size, int position,
                             uint8_t* cache) {
    uint8_t* block = cache + position / kPositions * block_bytes(head_size);
    const int slot = position % kPositions;
    uint8_t* key_column = block + 2 * index_in_panels<Isa>(0, slot, head_size, kPositions);
    uint8_t* value_panels = block + key_bytes(head_size);
    for (int first = 0; first < head_size; first += Isa::kLanes) {
      const int count = smaller(Isa::kLanes, head_size - first);
      store_as_16_bits(
          load_some<Isa>(value + first, count),
          value_panels + 2 * index_in_panels<Isa>(slot, first, kPositions, padded_head(head_size)));
      uint16_t converted[Isa::kLanes];
      store_as_16_bits(load_some<Isa>(key + first, count), converted);
      for (int lane = 0; lane < count; ++lane) {
        store(key_column + (first + lane) * kPanelColumns<Isa> * 2, converted[lane]);
      }
    }
  }

 private:
  DYNO_INLINE static void store_as_16_bits(typename Isa::Floats values, void* target) {
    if constexpr (Type == TensorType::kF16) {
      Isa::store_halves(target, values);
    } else {
      store(target, round_to_bfloats<Isa>(values));
    }
  }
};

}  // namespace dyno::simd
