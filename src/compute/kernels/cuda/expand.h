#pragma once

#include "compute/kernels/cuda/unit.h"

namespace dyno::cuda {

template <Codes OwnCodes, Scales OwnScales>
struct ExpandRows : KernelBody<ExpandArguments, 128> {
  using Weights = Unit<OwnCodes, OwnScales>;
  static constexpr int kSharedBytes = 0;
  static constexpr int kShares = Weights::kWeights / 8;

  // Registers cannot be indexed at run time, so each share is tested in turn.
  DYNO_DEVICE static float weight(const Weights& weights, const RowLayout& layout, int own_share,
                                  int index) {
    uint32_t bits = 0;
    DYNO_UNROLL
    for (int share = 0; share < kShares; ++share) {
      if constexpr (Weights::kIsInteger) {
        if (share == own_share) bits = weights.four_codes(2 * share + index / 4, layout);
      } else {
        if (share == own_share) bits = bits_of_float(weights.value(8 * share + index));
      }
    }
    if constexpr (!Weights::kIsInteger) return float_of_bits(bits);
    return float_of_byte(bits ^ 0x80808080, index % 4) - 128;
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    wait_for_earlier_kernels();
    const int64_t row = block_index().x;
    const int share = block_index().y * kThreads + thread_index();
    if (share >= task.layout.units * kShares) return;
    Weights weights;
    weights.template load<Reuse::kNone>(task.weights + row * task.layout.bytes, task.layout,
                                        share / kShares);
    const UnitScales line = weights.scales(task.layout);
    const bool is_first_half = share % kShares < kShares / 2;
    const float scale = is_first_half ? line.scales[0] : line.scales[1];
    const float offset = is_first_half ? line.offsets[0] : line.offsets[1];
    Words pairs;
    DYNO_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      pairs.at[pair] =
          round_pair(scale * weight(weights, task.layout, share % kShares, 2 * pair) + offset,
                     scale * weight(weights, task.layout, share % kShares, 2 * pair + 1) + offset,
                     /*to_bfloat=*/true);
    }
    static_cast<Words*>(task.outputs)[row * task.layout.units * kShares + share] = pairs;
  }
};

}  // namespace dyno::cuda
