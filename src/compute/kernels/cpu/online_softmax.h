#pragma once

#include "compute/kernels/cpu/cache_layout.h"

namespace dyno::simd {

// The running softmax that flash attention carries from one block of positions to the next. A row
// is one query head of one token. Scores are base-2 logits.
template <class Isa>
class OnlineSoftmax {
  using Floats = typename Isa::Floats;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kBlockVectors = kPositions / kLanes;
  // A row's scores are taken relative to a base, which is raised only when a score exceeds it by
  // this much. Most blocks then need neither a maximum across lanes nor rescaling.
  static constexpr float kHeadroom = 16;

 public:
  static constexpr float kNothing = -__builtin_inff();

  // Returns how many floats of memory it needs, which make a whole number of cache lines.
  static int64_t floats(int64_t rows, int64_t width) {
    return rows * (width + 16) + (rows + 15) / 16 * 16;
  }

  OnlineSoftmax(float* memory, int64_t rows, int64_t width)
      : width_(width), outputs_(memory), sums_(outputs_ + rows * width), bases_(sums_ + rows * 16) {
    __builtin_memset(outputs_, 0, rows * (width + 16) * sizeof(float));
    for (int row = 0; row < rows; ++row) bases_[row] = -1e30F;
  }

  // Call this before the first block.
  void add_sink(int64_t row, float sink) {
    bases_[row] = sink * kLog2OfE;
    sums_[row * 16] = 1;
  }

  // Returns the row's running sum of weights times values, which the caller adds to.
  float* outputs(int64_t row) const { return outputs_ + row * width_; }

  // Turns one row's scores into unnormalized softmax weights. adjust(scores, position) is applied
  // to each vector of scores first, and sets masked positions to kNothing.
  template <class Adjust>
  DYNO_INLINE void weigh(int64_t row, float* scores, Adjust adjust) {
    Floats adjusted[kBlockVectors];
    auto largest = splat<Floats>(kNothing);
    DYNO_UNROLL
    for (int index = 0; index < kBlockVectors; ++index) {
      adjusted[index] = adjust(load<Floats>(scores + index * kLanes), index * kLanes);
      largest = larger(largest, adjusted[index]);
    }
    auto sums = load<Floats>(sums_ + row * 16);
    if (Isa::any_above(largest, bases_[row] + kHeadroom)) {
      const float base = Isa::largest_lane(largest);
      const Floats factor = power_of_two<Isa>(splat<Floats>(bases_[row] - base));
      bases_[row] = base;
      sums *= factor;
      for (float* output = outputs(row); output < outputs(row + 1); output += kLanes) {
        store(output, load<Floats>(output) * factor);
      }
    }
    const float base = bases_[row];
    DYNO_UNROLL
    for (int index = 0; index < kBlockVectors; ++index) {
      const Floats weights = power_of_two<Isa>(adjusted[index] - base);
      store(scores + index * kLanes, weights);
      sums += weights;
    }
    store(sums_ + row * 16, sums);
  }

  // Writes `size` outputs and, if asked, log2 of the softmax's denominator.
  void finish(int64_t row, float* target, int size, float* log2_sum) const {
    const float sum = Isa::sum_lanes(load<Floats>(sums_ + row * 16));
    const float inverse = sum == 0 ? 0 : 1 / sum;
    for (int first = 0; first < size; first += kLanes) {
      store_some<Isa>(target + first, load<Floats>(outputs(row) + first) * inverse, size - first);
    }
    if (log2_sum != nullptr) *log2_sum = bases_[row] + __builtin_log2f(sum);
  }

 private:
  const int64_t width_;
  float* const outputs_;  // [row][width]
  float* const sums_;     // The denominators are [row][16], each spread over the lanes.
  float* const bases_;    // [row]
};

}  // namespace dyno::simd
