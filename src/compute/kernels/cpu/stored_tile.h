#pragma once

#include "compute/kernels/cpu/whole_scale_tile.h"

namespace dyno::simd {

// The GEMV tile for quantized weights in place. It multiplies a panel by a token or two, and each
// step goes from the unpacker to the dot product without leaving its register.
template <class Isa, class Format, int Tokens>
class StoredTile {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  using Weights = PackedWeights<Isa, Format>;
  using Input = typename QuantizedTile<Isa, Weights, 1, 1>::Input;

  static constexpr Coding kCoding = Weights::kCoding;
  static constexpr int kGroups = kCoding.block / kCoding.group;
  static constexpr int kGroupSteps = kCoding.group / 4;
  static constexpr int kStoredBytes = Format::kLayout.bytes;

  // An unpacker that skips about is unrolled, so that each step's group is a constant. Unrolled, a
  // codebook's would overflow the processor's cache of decoded instructions.
  static constexpr bool kInOrder = std::is_base_of_v<block::EmitsInOrder, Format>;

 public:
  // The tile's weights are GGUF rows, which lie `panel_stride` bytes apart.
  [[gnu::noinline, gnu::flatten]] static void multiply(const MatmulTile& tile) {
    const Input* inputs[Tokens];
    QuantizedTile<Isa, Weights, 1, Tokens>::find_inputs(tile, inputs);
    const uint8_t* upcoming = tile.upcoming;
    Floats totals[Tokens][1] = {};
    for_each_block<Isa, kStoredBytes>(
        {tile.weights, tile.panel_stride}, tile.rows, tile.columns / kCoding.block,
        [&](StoredRows stored) {
          alignas(Words) uint8_t header[Weights::kHeaderBytes];
          Words sums[Tokens][kGroups];
          sum_groups(stored, inputs, upcoming, header, sums);
          block::unrolled<Tokens>([&](int token) {
            if constexpr (HasWholeScales<Isa, Format>) {
              totals[token][0] += scaled_as_integers(header, *inputs[token]++, sums[token]);
            } else {
              totals[token][0] += scaled(header, *inputs[token]++, sums[token]);
            }
          });
          upcoming += Isa::kLanes * kStoredBytes;
        });
    store_tile<Isa>(tile, totals);
  }

 private:
  DYNO_INLINE static void sum_groups(StoredRows stored, const Input* (&inputs)[Tokens],
                                     const uint8_t* upcoming, uint8_t* header,
                                     Words (&sums)[Tokens][kGroups]) {
    Words running[Tokens] = {};
    // These are needed only in unrolled code, where they cost nothing.
    bool is_started[kGroups] = {};
    Weights::unpack(PanelBlock<Isa, !kInOrder>(stored), header, [&](uint64_t step, Words codes) {
      prefetch_at_step<Isa, Format>(upcoming, step);
      const uint64_t group = step / kGroupSteps;
      const bool starts = kInOrder ? step % kGroupSteps == 0 : !is_started[group];
      const Words levels = Weights::offset_levels(codes);
      block::unrolled<Tokens>([&](int token) {
        Words& sum = kInOrder ? running[token] : sums[token][group];
        if (starts) sum = inputs[token]->start(group);
        sum = inputs[token]->template dot<kCoding.wide>(sum, levels, 4 * step);
        if (kInOrder && (step + 1) % kGroupSteps == 0) sums[token][group] = sum;
      });
      if constexpr (!kInOrder) is_started[group] = true;
    });
  }

  DYNO_INLINE static Floats scaled_as_integers(const uint8_t* header, const Input& input,
                                               const Words* sums) {
    typename Isa::Integers total{};
    block::unrolled<kGroups>([&](int group) {
      total += Isa::dot_shorts(sums[group],
                               Isa::template two_bytes<Format::kLayout.field_zero>(
                                   Weights::four_fields(header, group / 4), group % 4, group % 4));
    });
    return WholeScaleTile<Isa, Format, 1, 1>::scaled(header, input, total);
  }

  DYNO_INLINE static Floats scaled(const uint8_t* header, const Input& input, const Words* sums) {
    typename Weights::Scales scales;
    Weights::scales(header, &scales);
    Floats total{};
    block::unrolled<kGroups>([&](int group) {
      Floats scale = scales.values[group];
      if constexpr (Input::kScalesChunks) scale *= input.scale_of(group);
      total += to_floats<Isa>(Isa::template dot_result<kCoding.wide>(sums[group])) * scale;
      if constexpr (kCoding.has_minimum) {
        total += scales.values[kGroups + group] * input.sums[group];
      }
    });
    return Input::kScalesChunks ? total : total * input.scales[0];
  }
};

}  // namespace dyno::simd
