#pragma once

// Helpers that the kernels share. A version of intrinsics.h must be included first.
#include <cmath>

#include "compute/kernels/cuda/kernels.h"

namespace dyno::cuda {

// A kernel is a struct that derives from this one, and defines run(const Arguments&).
template <class OwnArguments, int Threads, int ResidentBlocks = 1>
struct KernelBody {
  using Arguments = OwnArguments;
  static constexpr int kThreads = Threads;
  static constexpr int kResidentBlocks = ResidentBlocks;
  static constexpr int kWarps = Threads / kLanes;
};

DYNO_DEVICE int lane_index() {
  return thread_index() & (kLanes - 1);
}

DYNO_DEVICE int warp_index() {
  return thread_index() >> 5;
}

template <class Value>
DYNO_DEVICE Value smaller(Value left, Value right) {
  return right < left ? right : left;
}

template <class Value>
DYNO_DEVICE Value larger(Value left, Value right) {
  return right > left ? right : left;
}

// A short kernel with nothing to prefetch starts with this, which lets the next kernel prefetch
// early.
DYNO_DEVICE void begin_short_kernel() {
  allow_next_kernel();
  wait_for_earlier_kernels();
}

// Sums over each run of `Width` lanes.
template <int Width = kLanes, class Value>
DYNO_DEVICE Value sum_over_lanes(Value value) {
  DYNO_UNROLL
  for (int bit = Width / 2; bit > 0; bit /= 2) value += shuffle_xor(value, bit);
  return value;
}

template <int Width = kLanes, class Value>
DYNO_DEVICE Value largest_over_lanes(Value value) {
  DYNO_UNROLL
  for (int bit = Width / 2; bit > 0; bit /= 2) value = larger(value, shuffle_xor(value, bit));
  return value;
}

// Each of `blocks` blocks calls this once it has written its results. It returns true in the last
// of them, which can then read all the results with load_fresh(). The counter starts and ends at
// zero.
DYNO_DEVICE bool is_last_block(int* counter, int blocks) {
  order_memory();
  sync_block();
  const bool is_last = any_in_block(thread_index() == 0 && atomic_add(counter, 1) == blocks - 1);
  if (!is_last) return false;
  if (thread_index() == 0) *counter = 0;
  order_memory();
  return true;
}

DYNO_DEVICE bool is_aligned(const float* values) {
  return reinterpret_cast<uintptr_t>(values) % sizeof(Floats) == 0;
}

// A value too large for F16 saturates to the largest finite one. NaN stays NaN.
DYNO_DEVICE uint32_t round_pair_finite(float low, float high, bool to_bfloat) {
  const float limit = to_bfloat ? HUGE_VALF : 65504;
  return round_pair(larger(smaller(low, limit), -limit), larger(smaller(high, limit), -limit),
                    to_bfloat);
}

// Normalizes one row. `Team` threads compute the statistics together, and `sum` adds across them.
template <int Team>
class Normalizer {
 public:
  template <class Sum>
  DYNO_DEVICE Normalizer(const RowNorm& norm, const float* row, int size, int member, Sum sum)
      : norm_(norm) {
    if (norm.weights == nullptr) return;
    if (norm.biases != nullptr) {
      for (int index = member; index < size; index += Team) mean_ += row[index];
      mean_ = sum(mean_) / static_cast<float>(size);
    }
    float squares = 0;
    const int quads = is_aligned(row) ? size / 4 : 0;
    DYNO_UNROLL_BY(4)
    for (int quad = member; quad < quads; quad += Team) {
      const Floats four = reinterpret_cast<const Floats*>(row)[quad];
      for (const float value : four.at) squares += (value - mean_) * (value - mean_);
    }
    DYNO_UNROLL_BY(1)
    for (int index = 4 * quads + member; index < size; index += Team) {
      squares += (row[index] - mean_) * (row[index] - mean_);
    }
    factor_ = 1 / sqrtf(sum(squares) / static_cast<float>(size) + norm.epsilon);
  }

  DYNO_DEVICE float operator()(float value, float weight, float bias) const {
    return norm_.weights == nullptr ? value : (value - mean_) * factor_ * weight + bias;
  }

  DYNO_DEVICE float operator()(const float* row, int index) const {
    if (norm_.weights == nullptr) return row[index];
    return (*this)(row[index], norm_.weights[index],
                   norm_.biases == nullptr ? 0 : norm_.biases[index]);
  }

 private:
  RowNorm norm_;
  float mean_ = 0;
  float factor_ = 1;
};

}  // namespace dyno::cuda
