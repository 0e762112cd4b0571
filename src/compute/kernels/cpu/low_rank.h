#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "compute/kernels/kernel_set.h"

// The two thin products of a LoRA update.
namespace dyno::simd {

template <class Isa>
class LowRank {
  using Floats = typename Isa::Floats;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kTileVectors = kTileRows / kLanes;
  // Four ranks share each load of the input, and two chains for each hide the latency of addition.
  static constexpr int kRanks = 4;
  static constexpr int kChains = 2;

  template <int Ranks>
  DYNO_INLINE static void narrow_ranks(const float* down, int64_t columns, const float* input,
                                       float* factors) {
    Floats sums[Ranks][kChains] = {};
    int64_t first = 0;
    for (; first + kChains * kLanes <= columns; first += kChains * kLanes) {
      for_each_cell<Ranks, kChains>([&](int rank, int chain) {
        const int64_t column = first + chain * kLanes;
        sums[rank][chain] +=
            load<Floats>(down + rank * columns + column) * load<Floats>(input + column);
      });
    }
    DYNO_UNROLL
    for (int rank = 0; rank < Ranks; ++rank) {
      float sum = Isa::sum_lanes(sums[rank][0] + sums[rank][1]);
      for (int64_t column = first; column < columns; ++column) {
        sum += down[rank * columns + column] * input[column];
      }
      factors[rank] = sum;
    }
  }

  static void narrow(const float* down, int rank, int columns, const float* input, float* factors) {
    for (int first = 0; first < rank; first += kRanks) {
      with_constant<kRanks>(rank - first, [&]<int Ranks>(Constant<Ranks>) {
        narrow_ranks<Ranks>(down + int64_t{first} * columns, columns, input, factors + first);
      });
    }
  }

  static void add_widened(const float* up, int rank, int rows, const float* factors,
                          float* outputs) {
    for (; rows > 0; rows -= kTileRows, outputs += kTileRows) {
      Floats sums[kTileVectors] = {};
      for (int index = 0; index < rank; ++index, up += kTileRows) {
        DYNO_UNROLL
        for (int vector = 0; vector < kTileVectors; ++vector) {
          sums[vector] += load<Floats>(up + vector * kLanes) * factors[index];
        }
      }
      DYNO_UNROLL
      for (int vector = 0; vector < kTileVectors; ++vector) {
        const int left = rows - vector * kLanes;
        if (left <= 0) break;
        float* output = outputs + vector * kLanes;
        store_some<Isa>(output, load_some<Isa>(output, left) + sums[vector], left);
      }
    }
  }

 public:
  static constexpr LowRankKernels kKernels{narrow, add_widened};
};

}  // namespace dyno::simd
