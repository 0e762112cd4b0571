#pragma once

#include "compute/kernels/cache_rows.h"
#include "compute/kernels/cpu/attention_tiles.h"
#include "compute/kernels/cpu/quantized_input.h"
#include "model/quant/half.h"

// Blocks of a Q8_0 or Q4_0 KV cache, and the matmuls that read them. The keys and the values each
// have their codes in panels, followed by an F16 scale for each group of 32 dimensions of each
// position, as [group][position]. No byte is shared by two positions, so threads may store
// neighbours at once.
namespace dyno::simd {

inline constexpr int kScaledDimensions = 32;

template <class Isa, int Bits>
struct ScaledCodes {
  const uint8_t* data;
  int size;

  DYNO_INLINE int groups() const { return size / kScaledDimensions; }
  DYNO_INLINE int64_t prefetch_bytes() const { return prefetch_distance<Isa>(size, Bits); }
  DYNO_INLINE int64_t scale_offset(int64_t group, int64_t position) const {
    return int64_t{size} * kPositions * Bits / 8 + (group * kPositions + position) * 2;
  }
  DYNO_INLINE const uint8_t* scale(int64_t group, int64_t position) const {
    return data + scale_offset(group, position);
  }
};

// In a panel of keys, a lane holds four neighbouring dimensions of one position, which is how
// Isa::dot takes weights. With four bits, the high nibbles hold the next four.
template <class Isa, int Bits>
class QuantizedKeys : public ScaledCodes<Isa, Bits> {
  using Words = typename Isa::Words;

  static constexpr bool kIsWide = Bits == 8;
  static constexpr int kOffset = kIsWide ? Isa::kWideOffset : 8;
  static constexpr int kVectors = 2;
  static constexpr int kColumns = kVectors * Isa::kLanes;
  static constexpr int kStepBytes = 4 * kColumns;
  static constexpr int kStepDimensions = 32 / Bits;

 public:
  // The queries are quantized to 8 bits, as llama.cpp does for such keys.
  using Query = QuantizedInput<Isa, kScaledDimensions, kScaledDimensions, kOffset>;

  DYNO_INLINE void store_group(const int8_t* levels, int first, int slot, uint8_t* target) const {
    target += panel_offset(slot / kColumns * kColumns) + slot % kColumns * 4;
    const auto codes = [&](int index) {
      const auto word = load<uint32_t>(levels + index);
      return kIsWide ? word ^ kOffset * 0x01010101U : (word ^ 0x08080808U) & 0x0f0f0f0fU;
    };
    for (int index = 0; index < kScaledDimensions; index += kStepDimensions) {
      store(target + (first + index) / kStepDimensions * kStepBytes,
            kIsWide ? codes(index) : codes(index) | codes(index + 4) << 4);
    }
  }

  // The scores are [row][kPositions].
  void score(const Query* queries, int rows, int positions, float* scores) const {
    for_each_attention_tile<Isa, kColumns>(
        rows, 0, positions, [&]<int Rows>(Constant<Rows>, TileTurn turn) {
          tile<Rows>(queries + turn.row * this->groups(), turn, scores + turn.row * kPositions);
        });
  }

 private:
  DYNO_INLINE int64_t panel_offset(int64_t position) const {
    return position * this->size * Bits / 8;
  }

  template <int Rows>
  [[gnu::noinline, gnu::flatten]] void tile(const Query* queries, const TileTurn turn,
                                            float* scores) const {
    const int64_t groups = this->groups();
    const uint8_t* panel = this->data + panel_offset(turn.column);
    const uint8_t* scales = this->scale(0, turn.column);
    const int64_t distance = this->prefetch_bytes();
    SharedPrefetch prefetch(panel + distance, kStepBytes, this->size / kStepDimensions, turn);
    typename Isa::Floats totals[Rows][kVectors];
    for_each_cell<Rows, kVectors>(
        [&](int row, int vector) { totals[row][vector] = typename Isa::Floats{}; });
    for (int64_t group = 0; group < groups; ++group, ++queries, scales += 2 * kPositions) {
      Words sums[Rows][kVectors];
      for_each_cell<Rows, kVectors>([&](int row, int vector) {
        sums[row][vector] = splat<Words>(queries[row * groups].starts[0]);
      });
      prefetch_ahead<1>(scales, distance);
      DYNO_UNROLL
      for (int64_t first = 0; first < kScaledDimensions;
           first += kStepDimensions, panel += kStepBytes) {
        prefetch.step<kStepBytes>();
        for_each_cell<1, kStepDimensions / 4>([&](int /*row*/, int half) {
          for_each_cell<Rows, kVectors>([&](int row, int vector) {
            const auto codes = load<Words>(panel + vector * sizeof(Words));
            sums[row][vector] = Isa::template dot<kIsWide>(
                sums[row][vector], kIsWide ? codes : codes >> 4 * half & 0x0f0f0f0fU,
                splat<Words>(load<uint32_t>(queries[row * groups].codes + first + 4 * half)));
          });
        });
      }
      for_each_cell<Rows, kVectors>([&](int row, int vector) {
        totals[row][vector] +=
            to_floats<Isa>(Isa::template dot_result<kIsWide>(sums[row][vector])) *
            (Isa::load_halves(scales + vector * Isa::kLanes * 2) * queries[row * groups].scales[0]);
      });
    }
    for_each_cell<Rows, kVectors>([&](int row, int vector) {
      store(scores + row * kPositions + turn.column + vector * Isa::kLanes, totals[row][vector]);
    });
  }
};

// Signed levels in panels that are no wider than a group. With four bits, the high nibbles hold the
// second half of a panel's row.
template <class Isa, int Bits>
struct LevelPanels {
  static constexpr int kBits = Bits;
  static constexpr int kColumns =
      kPanelColumns<Isa> < kScaledDimensions ? kPanelColumns<Isa> : kScaledDimensions;
  static constexpr int kVectors = kColumns / Isa::kLanes;

  const uint8_t* data;
  int64_t depth;
  int64_t prefetch_bytes;

  DYNO_INLINE static typename Isa::Floats at(const uint8_t* panel_row, int vector) {
    const auto bytes = Isa::load_bytes(panel_row + vector % (kVectors * Bits / 8) * Isa::kLanes);
    if constexpr (Bits == 8) return to_floats<Isa>(bytes);
    return to_floats<Isa>(vector < kVectors / 2 ? (bytes & 15) - 8 : bytes >> 4);
  }
};

template <class Isa, int Bits>
class QuantizedValues : public ScaledCodes<Isa, Bits> {
  using Floats = typename Isa::Floats;
  using Panels = LevelPanels<Isa, Bits>;

  static constexpr int kColumns = Panels::kColumns;
  static constexpr int kRowBytes = kColumns * Bits / 8;

  DYNO_INLINE static int64_t row_offset(int64_t position, int64_t column) {
    return (column / kColumns * kPositions + position) * kRowBytes;
  }

 public:
  DYNO_INLINE void store_group(const int8_t* levels, int first, int slot, uint8_t* target) const {
    for (int column = 0; column < kScaledDimensions; column += kColumns, levels += kColumns) {
      uint8_t* row = target + row_offset(slot, first + column);
      for (int index = 0; index < kRowBytes; ++index) {
        row[index] = static_cast<uint8_t>(
            Bits == 8 ? levels[index] : levels[index] + 8 + 16 * levels[index + kRowBytes]);
      }
    }
  }

  // The scales are folded into the softmax weights, which takes fewer multiplications than scaling
  // the values. `scaled` is room for a copy of the weights.
  void gather(const float* weights, int rows, int positions, float* scaled, float* outputs) const {
    for (int group = 0; group < this->groups(); ++group) {
      prefetch_ahead<2 * kPositions>(this->scale(group, 0), this->prefetch_bytes());
      for (int position = 0; position < kPositions; position += Isa::kLanes) {
        const Floats scales = Isa::load_halves(this->scale(group, position));
        for (int index = position; index < rows * kPositions; index += kPositions) {
          store(scaled + index, load<Floats>(weights + index) * scales);
        }
      }
      const int first = group * kScaledDimensions;
      multiply_panels<Isa, true>(
          {scaled, kPositions, rows, positions, kScaledDimensions, outputs + first, this->size},
          Panels{this->data + row_offset(0, first), kPositions, this->prefetch_bytes()});
    }
  }

  // Writes the values as F32 panels.
  void expand(float* target) const {
    const QuantizedValues values = *this;
    for (int column = 0; column < values.size; column += kColumns) {
      float scales[kPositions];
      for (int position = 0; position < kPositions; position += Isa::kLanes) {
        store(scales + position,
              Isa::load_halves(values.scale(column / kScaledDimensions, position)));
      }
      for (int position = 0; position < kPositions; ++position) {
        const uint8_t* row = values.data + row_offset(position, column);
        prefetch_ahead<1>(row);
        for_each_cell<1, Panels::kVectors>([&](int /*row*/, int vector) {
          store(target + index_in_panels<Isa>(position, column + vector * Isa::kLanes, kPositions,
                                              values.size),
                Panels::at(row, vector) * scales[position]);
        });
      }
    }
  }
};

template <class Isa, int Bits>
struct QuantizedCache {
  using Keys = QuantizedKeys<Isa, Bits>;
  using Values = QuantizedValues<Isa, Bits>;
  static constexpr bool kIsQuantized = true;

  static int64_t block_bytes(int head_size) {
    return int64_t{2} * kPositions * (head_size / kScaledDimensions) * (4 * Bits + 2);
  }
  DYNO_INLINE static Keys keys(const uint8_t* block, int head_size) { return {{block, head_size}}; }
  DYNO_INLINE static Values values(const uint8_t* block, int head_size) {
    return {{block + block_bytes(head_size) / 2, head_size}};
  }

  static void store_position(const float* key, const float* value, int head_size, int position,
                             uint8_t* cache) {
    uint8_t* block = cache + position / kPositions * block_bytes(head_size);
    store_row(key, keys(block, head_size), position % kPositions, block);
    store_row(value, values(block, head_size), position % kPositions,
              block + block_bytes(head_size) / 2);
  }

 private:
  template <class Matrix>
  DYNO_INLINE static void store_row(const float* row, const Matrix& matrix, int slot,
                                    uint8_t* target) {
    for (int group = 0; group < matrix.groups(); ++group) {
      int8_t levels[kScaledDimensions];
      store(target + matrix.scale_offset(group, slot),
            round_group(row + group * kScaledDimensions, levels));
      matrix.store_group(levels, group * kScaledDimensions, slot, target);
    }
  }

  // Quantizes 32 values, and returns their scale in F16.
  DYNO_INLINE static uint16_t round_group(const float* values, int8_t* levels) {
    if constexpr (Bits == 8) {
      const float largest = largest_magnitude<Isa, 32>(values);
      round_to_bytes<Isa, 32>(values, largest, reinterpret_cast<uint8_t*>(levels));
      return float_to_half(largest / 127);
    } else {
      uint8_t block[18];
      quantize_cache_row(TensorType::kQ4_0, values, 32, block);
      for (int index = 0; index < 16; ++index) {
        levels[index] = static_cast<int8_t>((block[2 + index] & 15) - 8);
        levels[16 + index] = static_cast<int8_t>((block[2 + index] >> 4) - 8);
      }
      return load<uint16_t>(block);
    }
  }
};

}  // namespace dyno::simd
