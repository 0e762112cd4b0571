#pragma once

#include <immintrin.h>

#include "compute/kernels/cpu/vectors.h"

// This layer needs AVX2, FMA and F16C, which Haswell, Zen and later processors have.
namespace dyno {
namespace {  // Each file that includes this has its own flags, and so needs its own copy.

using simd::load;
using simd::store;

struct Avx2 {
  using Floats = float __attribute__((vector_size(32)));
  using Integers = int32_t __attribute__((vector_size(32)));
  using Words = uint32_t __attribute__((vector_size(32)));
  using Shorts = uint16_t __attribute__((vector_size(16)));

  static constexpr int kLanes = 8;
  static constexpr int kRegisters = 16;
  static constexpr int kWideOffset = 0;
  static constexpr bool kSumsIn16Bits = true;

  static constexpr int kStreamPrefetchBytes = simd::kPrefetchBytes;
  static constexpr bool kPrefersStripes = true;
  static constexpr int kStreamedTileTokens = 4;
  static constexpr int kMaxStreamedTokens = 8;
  // Two panels need 8 integer accumulators, so the float totals live in memory.
  static constexpr int kIntegerTileTokens = 4;
  static constexpr int kFloatTileTokens = 6;
  static constexpr int kAttentionTileRows = 6;
  static constexpr int kAttentionTileVectors = 2;

  // Weights of up to six bits are summed in 16 bits for a whole group, which halves the
  // multiplications. The sums may wrap on the way: once the offset is subtracted, 16 products of 16
  // x 127, or 8 of 32 x 127, fit again. Wide (8-bit) weights would saturate `vpmaddubsw`, so their
  // sign moves to the activations.
  template <bool Wide>
  DYNO_INLINE static Words dot(Words sums, Words weights, Words codes) {
    if constexpr (Wide) {
      return dot_extended(sums, Words(_mm256_abs_epi8(__m256i(weights))),
                          Words(_mm256_sign_epi8(__m256i(codes), __m256i(weights))));
    }
    sums = Words(
        _mm256_add_epi16(__m256i(sums), _mm256_maddubs_epi16(__m256i(weights), __m256i(codes))));
    pin(sums);  // GCC would otherwise regroup the additions, and spill every product.
    return sums;
  }
  // Adds each lane's four products to a 32-bit sum. Each two of them must fit 16 bits.
  DYNO_INLINE static Words dot_extended(Words sums, Words unsigned_bytes, Words signed_bytes) {
    const __m256i pairs = _mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes));
    sums += Words(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    pin(sums);
    return sums;
  }
  DYNO_INLINE static uint32_t dot_start(int first_pairs, int second_pairs) {
    return (static_cast<uint32_t>(first_pairs) & 0xffffU) | static_cast<uint32_t>(second_pairs)
                                                                << 16;
  }
  template <bool Wide>
  DYNO_INLINE static Integers dot_result(Words sums) {
    return Wide ? Integers(sums) : Integers(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
  }

  // Multiplies the two 16-bit pairs in each lane, and adds the two results.
  DYNO_INLINE static Integers dot_shorts(Words left, Words right) {
    return Integers(_mm256_madd_epi16(__m256i(left), __m256i(right)));
  }
  // Adds the products of each lane's two pairs of signed 16-bit numbers to `sums`.
  DYNO_INLINE static Words dot_words(Words sums, Words left, Words right) {
    sums += Words(dot_shorts(left, right));
    pin(sums);
    return sums;
  }
  // Picks two bytes of each lane, and returns them minus `Zero` as 16-bit integers.
  template <int Zero>
  DYNO_INLINE static Words two_bytes(Words bytes, uint32_t first, uint32_t second) {
    const Words places =
        Words{0, 4, 8, 12, 0, 4, 8, 12} * 0x10001U + (0x80008000U | first | second << 16);
    return Words(_mm256_sub_epi16(_mm256_shuffle_epi8(__m256i(bytes), __m256i(places)),
                                  _mm256_set1_epi16(Zero)));
  }

  DYNO_INLINE static Words look_up(const uint8_t* table, Words indices) {
    return Words(
        _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), __m256i(indices)));
  }

  DYNO_INLINE static Words shuffle_bytes(Words bytes, Words places) {
    return Words(_mm256_shuffle_epi8(__m256i(bytes), __m256i(places)));
  }
  DYNO_INLINE static Words smaller_bytes(Words left, Words right) {
    return Words(_mm256_min_epu8(__m256i(left), __m256i(right)));
  }

  DYNO_INLINE static Words load_segments(const uint8_t* first, int64_t stride) {
    return Words(_mm256_set_m128i(load<__m128i>(first + stride), load<__m128i>(first)));
  }
  DYNO_INLINE static void transpose_segments(Words* rows) {
    const __m256i low01 = _mm256_unpacklo_epi32(__m256i(rows[0]), __m256i(rows[1]));
    const __m256i high01 = _mm256_unpackhi_epi32(__m256i(rows[0]), __m256i(rows[1]));
    const __m256i low23 = _mm256_unpacklo_epi32(__m256i(rows[2]), __m256i(rows[3]));
    const __m256i high23 = _mm256_unpackhi_epi32(__m256i(rows[2]), __m256i(rows[3]));
    rows[0] = Words(_mm256_unpacklo_epi64(low01, low23));
    rows[1] = Words(_mm256_unpackhi_epi64(low01, low23));
    rows[2] = Words(_mm256_unpacklo_epi64(high01, high23));
    rows[3] = Words(_mm256_unpackhi_epi64(high01, high23));
  }

  DYNO_INLINE static Shorts load_bytes_as_shorts(const void* source) {
    return Shorts(_mm_cvtepi8_epi16(_mm_cvtsi64_si128(load<int64_t>(source))));
  }
  DYNO_INLINE static Floats load_halves(const void* source) {
    return _mm256_cvtph_ps(load<__m128i>(source));
  }
  DYNO_INLINE static Words load_shorts(const void* source) {
    return Words(_mm256_cvtepu16_epi32(load<__m128i>(source)));
  }
  DYNO_INLINE static Integers load_bytes(const void* source) {
    return Integers(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<int64_t>(source))));
  }
  DYNO_INLINE static void store_halves(void* target, Floats values) {
    store(target, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }
  DYNO_INLINE static void store_rounded_bytes(void* target, Floats values) {
    const __m256i words = _mm256_cvtps_epi32(values);
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    store(target, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
  }

  template <class Combine>
  DYNO_INLINE static float reduce(Floats values, Combine combine) {
    __m128 half = combine(_mm256_castps256_ps128(values), _mm256_extractf128_ps(values, 1));
    half = combine(half, _mm_movehl_ps(half, half));
    return combine(half, _mm_movehdup_ps(half))[0];
  }
  DYNO_INLINE static float sum_lanes(Floats values) {
    return reduce(values, [](__m128 left, __m128 right) { return left + right; });
  }
  DYNO_INLINE static float largest_lane(Floats values) {
    return reduce(values, [](__m128 left, __m128 right) { return _mm_max_ps(left, right); });
  }
  DYNO_INLINE static bool any_above(Floats values, float limit) {
    return _mm256_movemask_ps(Floats(values > limit)) != 0;
  }

  template <class Vector>
  DYNO_INLINE static void pin(Vector& vector) {
    asm volatile("" : "+x"(vector));
  }
};

}  // namespace

}  // namespace dyno
