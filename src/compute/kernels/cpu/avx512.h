#pragma once

// GCC 12 mistakes the deliberately undefined operands in its own intrinsics for bugs.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "compute/kernels/cpu/vectors.h"

// This layer needs AVX-512 with VNNI, which Cascade Lake, Ice Lake, Zen 4 and later processors
// have.
namespace dyno {
namespace {  // Each file that includes this has its own flags, and so needs its own copy.

using simd::load;
using simd::store;

struct Avx512 {
  using Floats = float __attribute__((vector_size(64)));
  using Integers = int32_t __attribute__((vector_size(64)));
  using Words = uint32_t __attribute__((vector_size(64)));
  using Shorts = uint16_t __attribute__((vector_size(32)));

  static constexpr int kLanes = 16;
  static constexpr int kRegisters = 32;
  static constexpr int kWideOffset = 128;
  static constexpr bool kSumsIn16Bits = false;

  static constexpr int kStreamPrefetchBytes = 4096;  // The tuner picks this distance on Zen 4.
  static constexpr bool kPrefersStripes = false;     // Stripes cost Zen 4 30% of its decode speed.
  static constexpr int kStreamedTileTokens = 8;
  static constexpr int kMaxStreamedTokens = 8;
  // Two panels need 12 integer and 12 float accumulators.
  static constexpr int kIntegerTileTokens = 6;
  static constexpr int kFloatTileTokens = 10;  // Each token's activations take a pointer register.
  static constexpr int kAttentionTileRows = 6;
  static constexpr int kAttentionTileVectors = 4;

  template <bool Wide>
  DYNO_INLINE static Words dot(Words sums, Words weights, Words codes) {
    // With the intrinsic, GCC copies the sums to another register and back.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(codes));
    return sums;
  }
  DYNO_INLINE static uint32_t dot_start(int first_pairs, int second_pairs) {
    return static_cast<uint32_t>(first_pairs + second_pairs);
  }
  template <bool Wide>
  DYNO_INLINE static Integers dot_result(Words sums) {
    return Integers(sums);
  }

  // Adds the products of each lane's two pairs of signed 16-bit numbers to `sums`.
  DYNO_INLINE static Words dot_words(Words sums, Words left, Words right) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
    return sums;
  }

  DYNO_INLINE static Words look_up(const uint8_t* table, Words indices) {
    return Words(
        _mm512_shuffle_epi8(_mm512_broadcast_i32x4(load<__m128i>(table)), __m512i(indices)));
  }

  DYNO_INLINE static Words shuffle_bytes(Words bytes, Words places) {
    return Words(_mm512_shuffle_epi8(__m512i(bytes), __m512i(places)));
  }
  DYNO_INLINE static Words smaller_bytes(Words left, Words right) {
    return Words(_mm512_min_epu8(__m512i(left), __m512i(right)));
  }

  DYNO_INLINE static Words load_segments(const uint8_t* first, int64_t stride) {
    __m512i segments = _mm512_castsi128_si512(load<__m128i>(first));
    segments = _mm512_inserti32x4(segments, load<__m128i>(first + stride), 1);
    segments = _mm512_inserti32x4(segments, load<__m128i>(first + 2 * stride), 2);
    return Words(_mm512_inserti32x4(segments, load<__m128i>(first + 3 * stride), 3));
  }
  DYNO_INLINE static void transpose_segments(Words* rows) {
    const __m512i low01 = _mm512_unpacklo_epi32(__m512i(rows[0]), __m512i(rows[1]));
    const __m512i high01 = _mm512_unpackhi_epi32(__m512i(rows[0]), __m512i(rows[1]));
    const __m512i low23 = _mm512_unpacklo_epi32(__m512i(rows[2]), __m512i(rows[3]));
    const __m512i high23 = _mm512_unpackhi_epi32(__m512i(rows[2]), __m512i(rows[3]));
    rows[0] = Words(_mm512_unpacklo_epi64(low01, low23));
    rows[1] = Words(_mm512_unpackhi_epi64(low01, low23));
    rows[2] = Words(_mm512_unpacklo_epi64(high01, high23));
    rows[3] = Words(_mm512_unpackhi_epi64(high01, high23));
  }

  DYNO_INLINE static Shorts load_bytes_as_shorts(const void* source) {
    return Shorts(_mm256_cvtepi8_epi16(load<__m128i>(source)));
  }
  DYNO_INLINE static Floats load_halves(const void* source) {
    return _mm512_cvtph_ps(load<__m256i>(source));
  }
  DYNO_INLINE static Words load_shorts(const void* source) {
    return Words(_mm512_cvtepu16_epi32(load<__m256i>(source)));
  }
  DYNO_INLINE static Integers load_bytes(const void* source) {
    return Integers(_mm512_cvtepi8_epi32(load<__m128i>(source)));
  }
  DYNO_INLINE static void store_halves(void* target, Floats values) {
    store(target, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  DYNO_INLINE static void store_rounded_bytes(void* target, Floats values) {
    store(target, _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(values)));
  }

  DYNO_INLINE static float sum_lanes(Floats values) { return _mm512_reduce_add_ps(values); }
  DYNO_INLINE static float largest_lane(Floats values) { return _mm512_reduce_max_ps(values); }
  DYNO_INLINE static bool any_above(Floats values, float limit) {
    return _mm512_cmp_ps_mask(values, _mm512_set1_ps(limit), _CMP_GT_OQ) != 0;
  }

  template <class Vector>
  DYNO_INLINE static void pin(Vector& vector) {
    asm volatile("" : "+v"(vector));
  }
};

}  // namespace

}  // namespace dyno
