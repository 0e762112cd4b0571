#pragma once

#include "compute/kernels/cpu/quantized_tile.h"

namespace dyno::simd {

// K-quants and codebook types scale each group by a small integer. Where sums are kept in 16 bits,
// the multiplication that extends them to 32 bits can also apply that scale, and only whole blocks
// are converted to floats.
template <class Isa, class Format>
concept HasWholeScales =
    Isa::kSumsIn16Bits && Format::kLayout.field_bits > 0 &&
    Format::kLayout.scale != ScaleKind::kInFields && !coding_for<Isa>(Format::kLayout).wide;

// The GEMV tile for such types. QuantizedTile would spend up to a quarter of its time on their
// scales.
template <class Isa, class Format, int Panels, int Tokens>
class WholeScaleTile {
  using Floats = typename Isa::Floats;
  using Integers = typename Isa::Integers;
  using Words = typename Isa::Words;
  using Weights = PackedWeights<Isa, Format>;
  using Sums = QuantizedTile<Isa, Weights, Panels, Tokens>;
  using Input = typename Sums::Input;

  static constexpr Coding kCoding = Weights::kCoding;
  static constexpr int kGroups = kCoding.block / kCoding.group;
  static constexpr int kChunkGroups = kChunkColumns / kCoding.group;

 public:
  [[gnu::noinline, gnu::flatten]] static void multiply(const MatmulTile& tile) {
    const Input* inputs[Tokens];
    Sums::find_inputs(tile, inputs);
    Floats totals[Tokens][Panels] = {};
    const uint8_t* block = tile.weights;
    const int64_t stride = tile.panel_stride;
    const int64_t ahead = tile.prefetch_bytes;
    for (int blocks = tile.columns / kCoding.block; blocks > 0; --blocks) {
      Integers sums[Tokens][Panels] = {};
      sum_block(block, stride, ahead, inputs, sums);
      for_each_cell<Panels, Tokens>([&](int panel, int token) {
        totals[token][panel] += scaled(block + panel * stride, *inputs[token], sums[token][panel]);
      });
      block += Weights::kBlockBytes;
      DYNO_UNROLL
      for (const Input*& input : inputs) ++input;
    }
    store_tile<Isa>(tile, totals);
  }

  // Turns a block's sums, each already times its group's field, into its share of the result.
  DYNO_INLINE static Floats scaled(const uint8_t* block, const Input& input, Integers sums) {
    // Codes with a minimum have an offset only if they were centred.
    if constexpr (kCoding.has_minimum && kCoding.offset != 0) {
      sums += kCoding.offset * weigh_inputs(block, 0, input);
    }
    Floats total = Weights::block_scale(block) * to_floats<Isa>(sums);
    if constexpr (kCoding.has_minimum) {
      total -= Isa::load_halves(block + 2 * Isa::kLanes) *
               to_floats<Isa>(weigh_inputs(block, kGroups / 4, input));
    }
    return total * input.scales[0];
  }

 private:
  DYNO_INLINE static void sum_block(const uint8_t* block, int64_t stride, int64_t ahead,
                                    const Input* (&inputs)[Tokens],
                                    Integers (&totals)[Tokens][Panels]) {
    Words scales[kGroups / 4][Panels];
    for_each_cell<kGroups / 4, Panels>([&](int word, int panel) {
      if (word == 0) prefetch_ahead<Weights::kHeaderBytes>(block + panel * stride, ahead);
      scales[word][panel] = Weights::four_fields(block + panel * stride, word);
    });
    const uint8_t* chunk = block + Weights::kHeaderBytes;
#pragma GCC unroll 1
    for (uint64_t first = 0; first < kGroups; first += kChunkGroups) {
      DYNO_UNROLL
      for (int panel = 0; panel < Panels; ++panel) {
        prefetch_ahead<Weights::kChunkBytes>(chunk + panel * stride, ahead);
      }
      DYNO_UNROLL
      for (int part = 0; part < kChunkGroups; ++part) {
        const uint64_t group = first + part;
        Words sums[Tokens][Panels];
        Sums::sum_group(chunk, stride, part * kChunkSteps / kChunkGroups, inputs, group, sums);
        for_each_cell<Panels, Tokens>([&](int panel, int token) {
          const Words scale = Isa::template two_bytes<Format::kLayout.field_zero>(
              scales[group / 4][panel], group % 4, group % 4);
          totals[token][panel] += Isa::dot_shorts(sums[token][panel], scale);
        });
      }
      chunk += Weights::kChunkBytes;
    }
  }

  // Adds up each group's sum of activations times its field, taking fields from `first_word` on.
  DYNO_INLINE static Integers weigh_inputs(const uint8_t* block, int first_word,
                                           const Input& input) {
    Integers total{};
    for_each_cell<kGroups / 4, 2>([&](int word, int half) {
      total +=
          Isa::dot_shorts(splat<Words>(load<uint32_t>(&input.whole_sums[4 * word + 2 * half])),
                          Isa::template two_bytes<0>(Weights::four_fields(block, first_word + word),
                                                     2 * half, 2 * half + 1));
    });
    return total;
  }
};

}  // namespace dyno::simd
