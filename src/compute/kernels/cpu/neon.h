#pragma once

#include <arm_neon.h>

#include "compute/kernels/cpu/neon_halves.h"

// This layer needs NEON with the dot product and fp16 extensions, which Cortex-A76, Neoverse N1,
// Apple M1 and later processors have.
namespace dyno {
namespace {  // Each file that includes this has its own flags, and so needs its own copy.

using simd::load;
using simd::store;

struct Neon {
  using Floats = float32x4_t;
  using Integers = int32x4_t;
  using Words = uint32x4_t;
  using Shorts = uint16x4_t;
  using Halves = float16x8_t;

  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 32;
  static constexpr int kWideOffset = 0;
  static constexpr bool kSumsIn16Bits = false;

  static constexpr int kStreamPrefetchBytes = simd::kPrefetchBytes;
  static constexpr bool kPrefersStripes = true;
  static constexpr int kStreamedTileTokens = 4;
  static constexpr int kMaxStreamedTokens = 8;
  // Two panels need 12 integer and 12 float accumulators.
  static constexpr int kIntegerTileTokens = 6;
  static constexpr int kFloatTileTokens = 10;
  static constexpr int kAttentionTileRows = 6;
  static constexpr int kAttentionTileVectors = 4;

  template <bool Wide>
  DYNO_INLINE static Words dot(Words sums, Words weights, Words codes) {
    return Words(vdotq_s32(Integers(sums), int8x16_t(weights), int8x16_t(codes)));
  }
  // One load of codes serves four steps of weights.
  DYNO_INLINE static Words dot_four_steps(Words sums, const Words* steps, const uint8_t* codes) {
    const auto sixteen = load<int8x16_t>(codes);
    Integers total = vdotq_laneq_s32(Integers(sums), int8x16_t(steps[0]), sixteen, 0);
    total = vdotq_laneq_s32(total, int8x16_t(steps[1]), sixteen, 1);
    total = vdotq_laneq_s32(total, int8x16_t(steps[2]), sixteen, 2);
    return Words(vdotq_laneq_s32(total, int8x16_t(steps[3]), sixteen, 3));
  }
  DYNO_INLINE static uint32_t dot_start(int first_pairs, int second_pairs) {
    return static_cast<uint32_t>(first_pairs + second_pairs);
  }
  template <bool Wide>
  DYNO_INLINE static Integers dot_result(Words sums) {
    return Integers(sums);
  }

  DYNO_INLINE static Words look_up(const uint8_t* table, Words indices) {
    return Words(vqtbl1q_u8(vld1q_u8(table), uint8x16_t(indices)));
  }

  DYNO_INLINE static Words shuffle_bytes(Words bytes, Words places) {
    return Words(vqtbl1q_u8(uint8x16_t(bytes), uint8x16_t(places)));
  }
  DYNO_INLINE static Words smaller_bytes(Words left, Words right) {
    return Words(vminq_u8(uint8x16_t(left), uint8x16_t(right)));
  }

  DYNO_INLINE static Words load_segments(const uint8_t* first, int64_t /*stride*/) {
    return load<Words>(first);
  }
  DYNO_INLINE static void transpose_segments(Words* rows) {
    const Words low02 = vzip1q_u32(rows[0], rows[2]);
    const Words high02 = vzip2q_u32(rows[0], rows[2]);
    const Words low13 = vzip1q_u32(rows[1], rows[3]);
    const Words high13 = vzip2q_u32(rows[1], rows[3]);
    rows[0] = vzip1q_u32(low02, low13);
    rows[1] = vzip2q_u32(low02, low13);
    rows[2] = vzip1q_u32(high02, high13);
    rows[3] = vzip2q_u32(high02, high13);
  }

  DYNO_INLINE static Shorts load_bytes_as_shorts(const void* source) {
    return Shorts(vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(source)))));
  }
  DYNO_INLINE static Floats load_halves(const void* source) {
    return vcvt_f32_f16(vreinterpret_f16_u16(load<Shorts>(source)));
  }
  DYNO_INLINE static Words load_shorts(const void* source) {
    return vmovl_u16(load<Shorts>(source));
  }
  DYNO_INLINE static Integers load_bytes(const void* source) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(source)))));
  }
  DYNO_INLINE static void store_halves(void* target, Floats values) {
    store(target, vreinterpret_u16_f16(vcvt_f16_f32(values)));
  }
  DYNO_INLINE static void store_rounded_bytes(void* target, Floats values) {
    const int16x4_t shorts = vmovn_s32(vcvtnq_s32_f32(values));
    store(target, vget_lane_u32(vreinterpret_u32_s8(vmovn_s16(vcombine_s16(shorts, shorts))), 0));
  }

  DYNO_INLINE static Halves multiply_add_halves(Halves sums, Halves left, Halves right) {
    return vfmaq_f16(sums, left, right);
  }
  DYNO_INLINE static int64_t count_halves(Halves counts) {
    return vaddlvq_u16(vcvtq_u16_f16(counts));
  }

  // Adds softmax weights, [row][64], times one block of F16 values, [panel][64][16], to `outputs`.
  // Scores stay in fp32, because their errors would be exponentiated.
  static void gather_halves(const float* weights, int rows, int positions, const uint8_t* values,
                            int width, float* outputs) {
    constexpr int kRows = 8;
    for (int first = 0; first < rows; first += kRows) {
      simd::with_constant<kRows>(rows - first, [&]<int Rows>(simd::Constant<Rows>) {
        HalfChunk own[Rows];
        const HalfChunk* chunks[Rows];
        for (int row = 0; row < Rows; ++row) {
          // With this total, no sum can be larger than the largest value.
          own[row].fill(weights + (first + row) * HalfChunk::kSize, positions, 0.5F);
          chunks[row] = &own[row];
        }
        for (int column = 0; column < width; column += 16) {
          add_half_products<Rows, 2>(values + column * HalfChunk::kSize * sizeof(float16_t),
                                     positions, chunks, outputs + first * width + column, width);
        }
      });
    }
  }

  DYNO_INLINE static float sum_lanes(Floats values) { return vaddvq_f32(values); }
  DYNO_INLINE static float largest_lane(Floats values) { return vmaxvq_f32(values); }
  DYNO_INLINE static bool any_above(Floats values, float limit) {
    return vmaxvq_f32(values) > limit;
  }

  template <class Vector>
  DYNO_INLINE static void pin(Vector& vector) {
    asm volatile("" : "+w"(vector));
  }
};

}  // namespace

}  // namespace dyno
