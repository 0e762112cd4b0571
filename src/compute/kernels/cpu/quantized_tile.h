#pragma once

#include "compute/kernels/cpu/expanded_weights.h"
#include "compute/kernels/cpu/matmul_tile.h"

namespace dyno::simd {

// The int8 register tile, for packed or expanded weights of every quantized type.
template <class Isa, class Weights, int Panels, int Tokens>
class QuantizedTile {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  using Scales = typename Weights::Scales;

  static constexpr Coding kCoding = Weights::kCoding;
  static constexpr int kGroups = kCoding.block / kCoding.group;
  static constexpr int kChunkGroups = kChunkColumns / kCoding.group;
  static constexpr int kGroupSteps = kChunkSteps / kChunkGroups;
  static constexpr bool kPairsTokens = requires { typename Isa::PairSums; };
  static constexpr bool kDotsByLane = kGroupSteps % 4 == 0 && requires { Isa::dot_four_steps; };
  static constexpr int kPairedTokens = kPairsTokens ? Tokens / 2 * 2 : 0;

 public:
  using Input = QuantizedInput<Isa, kCoding.block, kCoding.group, kCoding.offset, kCoding.guard,
                               kCoding.limit>;

  [[gnu::noinline, gnu::flatten]] static void multiply(const MatmulTile& tile) {
    const Input* inputs[Tokens];
    find_inputs(tile, inputs);
    Floats totals[Tokens][Panels] = {};
    const uint8_t* weights = tile.weights;
    const uint8_t* upcoming = tile.upcoming;
    const int64_t stride = tile.panel_stride;
    const int64_t ahead = tile.prefetch_bytes;
    for (int blocks = tile.columns / kCoding.block; blocks > 0; --blocks) {
      if constexpr (Input::kScalesChunks) {
        add_block(weights, stride, ahead, inputs, upcoming, totals);
      } else {
        Floats unscaled[Tokens][Panels] = {};
        add_block(weights, stride, ahead, inputs, upcoming, unscaled);
        for_each_cell<Tokens, Panels>([&](int token, int panel) {
          totals[token][panel] += unscaled[token][panel] * inputs[token]->scales[0];
        });
      }
      weights += Weights::kBlockBytes;
      DYNO_UNROLL
      for (const Input*& input : inputs) ++input;
    }
    store_tile<Isa>(tile, totals);
  }

  DYNO_INLINE static void find_inputs(const MatmulTile& tile, const Input* (&inputs)[Tokens]) {
    DYNO_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      inputs[token] =
          reinterpret_cast<const Input*>(tile.inputs[token]) + tile.first_column / kCoding.block;
    }
  }

  DYNO_INLINE static void sum_group(const uint8_t* chunk, int64_t stride, int first_step,
                                    const Input* (&inputs)[Tokens], int64_t group,
                                    Words (&sums)[Tokens][Panels]) {
    for_each_cell<Tokens, Panels>(
        [&](int token, int panel) { sums[token][panel] = inputs[token]->start(group); });
    if constexpr (kPairedTokens > 0) sum_pairs(chunk, stride, first_step, inputs, group, sums);
    if constexpr (kDotsByLane) sum_by_lane(chunk, stride, first_step, inputs, group, sums);
    DYNO_UNROLL
    for (int step = 0; step < (kDotsByLane ? 0 : kGroupSteps); ++step) {
      Words weights[Panels];
      DYNO_UNROLL
      for (int panel = 0; panel < Panels; ++panel) {
        weights[panel] = Weights::step(chunk + panel * stride, first_step + step);
      }
      for_each_cell<Tokens - kPairedTokens, Panels>([&](int single, int panel) {
        const int token = kPairedTokens + single;
        sums[token][panel] = inputs[token]->template dot<kCoding.wide>(
            sums[token][panel], weights[panel], group * kCoding.group + 4 * step);
      });
    }
  }

 private:
  DYNO_INLINE static void add_block(const uint8_t* block, int64_t stride, int64_t ahead,
                                    const Input* (&inputs)[Tokens], const uint8_t*& upcoming,
                                    Floats (&totals)[Tokens][Panels]) {
    Scales decoded[Panels];
    const Scales* scales[Panels];
    DYNO_UNROLL
    for (int panel = 0; panel < Panels; ++panel) {
      if (Weights::kFromMemory) {
        prefetch_ahead<Weights::kHeaderBytes>(block + panel * stride, ahead);
      }
      scales[panel] = Weights::scales(block + panel * stride, &decoded[panel]);
    }
    const uint8_t* chunk = block + Weights::kHeaderBytes;
#pragma GCC unroll 1
    for (int64_t first_group = 0; first_group < kGroups; first_group += kChunkGroups) {
      if constexpr (Weights::kFromMemory) {
        DYNO_UNROLL
        for (int panel = 0; panel < Panels; ++panel) {
          prefetch_ahead<Weights::kChunkBytes>(chunk + panel * stride, ahead);
        }
      } else {
        prefetch_upcoming<kChunkColumns>(upcoming);
      }
      DYNO_UNROLL
      for (int part = 0; part < kChunkGroups; ++part) {
        Words sums[Tokens][Panels];
        sum_group(chunk, stride, part * kGroupSteps, inputs, first_group + part, sums);
        add_group(sums, scales, inputs, first_group + part, totals);
      }
      chunk += Weights::kChunkBytes;
    }
  }

  DYNO_INLINE static void sum_by_lane(const uint8_t* chunk, int64_t stride, int first_step,
                                      const Input* (&inputs)[Tokens], int64_t group,
                                      Words (&sums)[Tokens][Panels]) {
    for_each_cell<kGroupSteps / 4, Panels>([&](int quarter, int panel) {
      Words steps[4];
      DYNO_UNROLL
      for (int step = 0; step < 4; ++step) {
        steps[step] = Weights::step(chunk + panel * stride, first_step + 4 * quarter + step);
      }
      DYNO_UNROLL
      for (int token = kPairedTokens; token < Tokens; ++token) {
        sums[token][panel] = Isa::dot_four_steps(
            sums[token][panel], steps, inputs[token]->codes + group * kCoding.group + 16 * quarter);
      }
    });
  }

  DYNO_INLINE static void sum_pairs(const uint8_t* chunk, int64_t stride, int first_step,
                                    const Input* (&inputs)[Tokens], int64_t group,
                                    Words (&sums)[Tokens][Panels]) {
    for_each_cell<kPairedTokens / 2, Panels>([&](int pair, int panel) {
      const uint8_t* own = chunk + panel * stride;
      auto paired = Isa::pair(sums[2 * pair][panel], sums[2 * pair + 1][panel]);
      DYNO_UNROLL
      for (int step = 0; step < kGroupSteps; step += 2) {
        const int64_t column = group * kCoding.group + 4 * step;
        paired =
            Isa::dot_pair(paired, Weights::step(own, first_step + step),
                          Weights::step(own, first_step + step + 1),
                          inputs[2 * pair]->codes + column, inputs[2 * pair + 1]->codes + column);
      }
      Isa::unpair(paired, sums[2 * pair][panel], sums[2 * pair + 1][panel]);
    });
  }

  DYNO_INLINE static void add_group(const Words (&sums)[Tokens][Panels],
                                    const Scales* (&scales)[Panels], const Input* (&inputs)[Tokens],
                                    int64_t group, Floats (&totals)[Tokens][Panels]) {
    for_each_cell<Tokens, Panels>([&](int token, int panel) {
      Floats scale = scales[panel]->values[group];
      if constexpr (Input::kScalesChunks) scale *= inputs[token]->scale_of(group);
      totals[token][panel] +=
          to_floats<Isa>(Isa::template dot_result<kCoding.wide>(sums[token][panel])) * scale;
      if constexpr (kCoding.has_minimum) {
        totals[token][panel] += scales[panel]->values[kGroups + group] * inputs[token]->sums[group];
      }
    });
  }
};

}  // namespace dyno::simd
