#pragma once

#include <arm_neon.h>

#include "base/arithmetic.h"
#include "compute/kernels/cpu/vectors.h"

// Arithmetic in fp16, of which a NEON instruction does twice as much as in fp32. A sum runs over
// only 64 terms before it is added to a float, so its error stays near 0.1%.
namespace dyno {
namespace {  // Each file that includes this has its own flags, and so needs its own copy.

// An instruction names its lane by a constant.
template <int Lane = 0, class Body>
DYNO_INLINE void for_each_half_lane(const Body& body) {
  body(simd::Constant<Lane>{});
  if constexpr (Lane < 7) for_each_half_lane<Lane + 1>(body);
}

// Factors in fp16, scaled so that their products can be summed without overflow.
struct alignas(16) HalfChunk {
  static constexpr int kSize = 64;

  float16_t factors[kSize];
  float scale;

  // The factors' magnitudes will add up to `total`. Those beyond `count` are zero.
  void fill(const float* values, int count, float total) {
    float padded[kSize] = {};
    __builtin_memcpy(padded, values, count * sizeof(float));
    float32x4_t magnitudes{};
    for (int first = 0; first < kSize; first += 4) {
      magnitudes += vabsq_f32(vld1q_f32(padded + first));
    }
    scale = vaddvq_f32(magnitudes) / total;
    const float inverse = scale > 1e-36F ? 1 / scale : 0;
    for (int first = 0; first < kSize; first += 4) {
      vst1_f16(factors + first, vcvt_f16_f32(vld1q_f32(padded + first) * inverse));
    }
  }
};

// results[row][column] += chunks[row] . matrix[depth][column], for 8 * Vectors columns.
template <int Rows, int Vectors>
[[gnu::noinline, gnu::flatten]] void add_half_products(const uint8_t* matrix, int depth,
                                                       const HalfChunk* const* chunks,
                                                       float* results, int64_t result_stride) {
  constexpr int kStepBytes = Vectors * sizeof(float16x8_t);
  float16x8_t sums[Rows][Vectors] = {};
  const auto at = [&](int step, int vector) {
    return simd::load<float16x8_t>(matrix + step * kStepBytes + vector * sizeof(float16x8_t));
  };
  int step = 0;
  for (; step + 8 <= depth; step += 8) {
    simd::prefetch_ahead<8 * kStepBytes>(matrix + step * kStepBytes);
    float16x8_t factors[Rows];
    DYNO_UNROLL
    for (int row = 0; row < Rows; ++row) factors[row] = vld1q_f16(chunks[row]->factors + step);
    for_each_half_lane([&]<int Lane>(simd::Constant<Lane>) {
      simd::for_each_cell<Vectors, Rows>([&](int vector, int row) {
        sums[row][vector] =
            vfmaq_laneq_f16(sums[row][vector], at(step + Lane, vector), factors[row], Lane);
      });
    });
  }
  for (; step < depth; ++step) {
    simd::for_each_cell<Vectors, Rows>([&](int vector, int row) {
      sums[row][vector] = vfmaq_f16(sums[row][vector], at(step, vector),
                                    vld1q_dup_f16(chunks[row]->factors + step));
    });
  }
  simd::for_each_cell<Rows, Vectors>([&](int row, int vector) {
    float* target = results + row * result_stride + 8 * vector;
    const float scale = chunks[row]->scale;
    vst1q_f32(target, vld1q_f32(target) + vcvt_f32_f16(vget_low_f16(sums[row][vector])) * scale);
    vst1q_f32(target + 4, vld1q_f32(target + 4) + vcvt_high_f32_f16(sums[row][vector]) * scale);
  });
}

}  // namespace
}  // namespace dyno
