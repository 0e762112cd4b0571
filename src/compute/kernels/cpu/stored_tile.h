#pragma once

#include "compute/kernels/cpu/whole_scale_tile.h"

namespace dyno::simd {

// The GEMV tile for quantized weights in place. It multiplies a panel by one token, and each step
// goes from the unpacker to the dot product without leaving its register.
template <class Isa, class Format>
class StoredTile {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  using Weights = PackedWeights<Isa, Format>;
  using Input = typename QuantizedTile<Isa, Weights, 1, 1>::Input;

  static constexpr Coding kCoding = Weights::kCoding;
  static constexpr int kGroups = kCoding.block / kCoding.group;
  static constexpr int kGroupSteps = kCoding.group / 4;
  static constexpr int kStoredBytes = Format::kLayout.bytes;

 public:
  // The tile's weights are GGUF rows, which lie `panel_stride` bytes apart.
  [[gnu::noinline, gnu::flatten]] static void multiply(const MatmulTile& tile) {
    const auto* input = reinterpret_cast<const Input*>(tile.inputs[0]);
    const uint8_t* upcoming = tile.upcoming;
    Floats totals[1][1] = {};
    for_each_block<Isa, kStoredBytes>({tile.weights, tile.panel_stride}, tile.rows,
                                      tile.columns / kCoding.block, [&](StoredRows block) {
                                        totals[0][0] += multiply_block(PanelBlock<Isa, true>(block),
                                                                       *input++, upcoming);
                                        upcoming += Isa::kLanes * kStoredBytes;
                                      });
    store_tile<Isa>(tile, totals);
  }

 private:
  DYNO_INLINE static Floats multiply_block(const PanelBlock<Isa, true>& block, const Input& input,
                                           const uint8_t* upcoming) {
    alignas(Words) uint8_t header[Weights::kHeaderBytes];
    Words sums[kGroups];
    bool is_started[kGroups] = {};  // The unpacker is unrolled, so these cost nothing.
    Weights::unpack(block, header, [&](int step, Words codes) {
      prefetch_at_step<Isa, Format>(upcoming, step);
      const int group = step / kGroupSteps;
      if (!is_started[group]) sums[group] = input.start(group);
      is_started[group] = true;
      sums[group] =
          input.template dot<kCoding.wide>(sums[group], Weights::offset_levels(codes), 4 * step);
    });
    if constexpr (HasWholeScales<Isa, Format>) {
      typename Isa::Integers total{};
      block::unrolled<kGroups>([&](int group) {
        total += Isa::dot_shorts(
            sums[group], Isa::template two_bytes<Format::kLayout.field_zero>(
                             Weights::four_fields(header, group / 4), group % 4, group % 4));
      });
      return WholeScaleTile<Isa, Format, 1, 1>::scaled(header, input, total);
    } else {
      return scaled(header, input, sums);
    }
  }

  DYNO_INLINE static Floats scaled(const uint8_t* header, const Input& input, const Words* sums) {
    typename Weights::Scales scales;
    Weights::scales(header, &scales);
    Floats total{};
    Floats minimums{};
    block::unrolled<kGroups>([&](int group) {
      total += to_floats<Isa>(Isa::template dot_result<kCoding.wide>(sums[group])) *
               scales.values[group];
      if constexpr (kCoding.has_minimum)
        minimums += scales.values[kGroups + group] * input.sums[group];
    });
    if constexpr (!kCoding.has_minimum) return total * input.scale;
    // In a block of one group, the sum of the activations is already scaled.
    return kGroups == 1 ? total * input.scale + minimums : (total + minimums) * input.scale;
  }
};

}  // namespace dyno::simd
