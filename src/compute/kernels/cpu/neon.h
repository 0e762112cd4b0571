#pragma once

#include <arm_neon.h>

#include "compute/kernels/cpu/vectors.h"

// This layer needs NEON with the dot product extension, which Cortex-A76, Neoverse N1, Apple M1 and
// later processors have.
namespace dyno {
namespace {  // Each file that includes this has its own flags, and so needs its own copy.

using simd::load;
using simd::store;

struct Neon {
  using Floats = float32x4_t;
  using Integers = int32x4_t;
  using Words = uint32x4_t;
  using Shorts = uint16x4_t;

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
