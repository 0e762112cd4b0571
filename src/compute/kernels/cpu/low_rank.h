#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "compute/kernels/matrix_kernels.h"

// The two GEMVs of a LoRA update, by A and then by B.
namespace dyno::simd {

template <class Isa>
class LowRank {
  using Floats = typename Isa::Floats;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kTileVectors = kTileRows / kLanes;
  // This many rows of A share each load of the activations.
  static constexpr int kRanks = 4;
  // Each row has this many accumulators, to hide the latency of addition.
  static constexpr int kChains = 2;

  template <int Ranks>
  DYNO_INLINE static void multiply_a_rows(const float* lora_a, int64_t columns, const float* input,
                                          float* hidden) {
    Floats sums[Ranks][kChains] = {};
    int64_t first = 0;
    for (; first + kChains * kLanes <= columns; first += kChains * kLanes) {
      for_each_cell<Ranks, kChains>([&](int rank, int chain) {
        const int64_t column = first + chain * kLanes;
        sums[rank][chain] +=
            load<Floats>(lora_a + rank * columns + column) * load<Floats>(input + column);
      });
    }
    DYNO_UNROLL
    for (int rank = 0; rank < Ranks; ++rank) {
      float sum = Isa::sum_lanes(sums[rank][0] + sums[rank][1]);
      for (int64_t column = first; column < columns; ++column) {
        sum += lora_a[rank * columns + column] * input[column];
      }
      hidden[rank] = sum;
    }
  }

  static void multiply_a(const float* lora_a, int rank, int columns, const float* input,
                         float* hidden) {
    for (int first = 0; first < rank; first += kRanks) {
      with_constant<kRanks>(rank - first, [&]<int Ranks>(Constant<Ranks>) {
        multiply_a_rows<Ranks>(lora_a + int64_t{first} * columns, columns, input, hidden + first);
      });
    }
  }

  static void accumulate_b(const float* lora_b, int rank, int rows, const float* hidden,
                           float* outputs) {
    for (; rows > 0; rows -= kTileRows, outputs += kTileRows) {
      Floats sums[kTileVectors] = {};
      for (int index = 0; index < rank; ++index, lora_b += kTileRows) {
        DYNO_UNROLL
        for (int vector = 0; vector < kTileVectors; ++vector) {
          sums[vector] += load<Floats>(lora_b + vector * kLanes) * hidden[index];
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
  static constexpr LowRankKernels kKernels{multiply_a, accumulate_b};
};

}  // namespace dyno::simd
