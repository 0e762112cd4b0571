#pragma once

#include <cstdint>

// This is the layout of a matrix in GPU memory. A row is cut into units, each of which one lane
// reads in a few aligned loads. GGUF blocks are not aligned for that, so a quantized row is sorted
// into planes, in which loads coalesce. Rows of floats stay as they are, for cuBLASLt.
namespace dyno::cuda {

// A unit has 16 bytes of floats, or 32 integer codes.
enum class Codes {
  kFloat32,
  kFloat16,
  kBfloat16,
  kFloat8,
  kBits2,
  kBits3,
  kBits4,
  kBits5,
  kBits6,
  kBits8,
  kTable4,  // Four bits pick one of the layout's 16 levels.
  // The rest are indices into a codebook, each for 4 or 8 weights. Their signs fill one word, in
  // which bit 4j + e belongs to run e of eight weights. With kGrid8, j is the weight's place in the
  // run. With kGrid4 it is twice its place in its entry, plus one in the run's second entry.
  kGrid4,
  kGrid8,
  // IQ1 has no signs. In their place, nibble e holds the three high bits of an index and the shift
  // of its weights, and the third byte holds the scales.
  kShiftedGrid8,
};

// How a unit's scales are stored. Each unit has its own field, and several units may share a
// header, whose F16 scale the field multiplies.
enum class Scales {
  kNone,
  kHalf,        // The field is the scale.
  kExponent,    // One exponent byte scales 32 weights, as in MXFP4 and MXFP8.
  kFloat8Pair,  // Each half has a scale in E4M3.
  // The rest have a header.
  kByte,      // The field is a signed byte, plus 128.
  kBytePair,  // Each half has such a byte.
  // In the next three a nibble f stands for 2f + 1. The field's second byte holds the high bits of
  // the codebook's indices.
  kOddNibble,
  kOddNibblePair,
  // There is no field. The XXS formats give each run an even number of minus signs, so its last
  // sign is free to make the parity carry one bit of the nibble.
  kOddNibbleInSigns,
  // The rest have a minimum in their header too.
  kBytesAndMinimum,    // One byte multiplies the header's scale, and one its minimum.
  kNibblesAndMinimum,  // Each half has a byte, whose two nibbles do the same.
  kHalfAndMinimum,     // There is no field.
};

struct Encoding {
  Codes codes = Codes::kFloat32;
  Scales scales = Scales::kNone;

  constexpr bool is_integer() const { return codes >= Codes::kBits2; }
  constexpr bool is_plain() const { return scales == Scales::kNone; }
  constexpr bool has_codebook() const { return codes >= Codes::kGrid4; }
  // Whether the codes are unsigned, and count from the layout's `code_zero`.
  constexpr bool has_code_zero() const { return is_integer() && codes < Codes::kBits8; }
  constexpr int unit_weights() const {
    if (is_integer()) return 32;
    if (codes == Codes::kFloat8) return 16;
    return codes == Codes::kFloat32 ? 4 : 8;
  }
  // Returns a unit's bytes in the main plane of codes. kBits8 has two such planes.
  constexpr int code_bytes() const {
    return codes == Codes::kBits2 || codes == Codes::kBits3 || has_codebook() ? 8 : 16;
  }
  // Returns how many words of a unit hold its codes' high bits, or with kGrid4 its signs.
  constexpr int high_words() const {
    if (codes == Codes::kBits3 || codes == Codes::kBits5 || codes == Codes::kGrid4) return 1;
    return codes == Codes::kBits6 ? 2 : 0;
  }
  constexpr bool has_minimum() const { return scales >= Scales::kBytesAndMinimum; }
  constexpr int header_bytes() const {
    if (has_minimum()) return 4;
    return scales >= Scales::kByte ? 2 : 0;
  }
  constexpr bool has_two_scales() const {
    return scales == Scales::kFloat8Pair || scales == Scales::kBytePair ||
           scales == Scales::kOddNibblePair || scales == Scales::kNibblesAndMinimum;
  }
  constexpr int field_bytes() const {
    if (is_plain() || scales == Scales::kHalfAndMinimum || scales == Scales::kOddNibbleInSigns ||
        codes == Codes::kShiftedGrid8) {
      return 0;
    }
    return scales == Scales::kExponent || scales == Scales::kByte ? 1 : 2;
  }

  bool operator==(const Encoding&) const = default;
};

// These encodings have kernels.
inline constexpr Encoding kEncodings[] = {
    {Codes::kFloat32},
    {Codes::kFloat16},
    {Codes::kBfloat16},
    {Codes::kFloat8, Scales::kExponent},              // MXFP8, F8_E4M3
    {Codes::kBits2, Scales::kNibblesAndMinimum},      // Q2_K
    {Codes::kBits2, Scales::kHalfAndMinimum},         // TQ1_0, TQ2_0, Q1_0, Q2_0
    {Codes::kBits3, Scales::kBytePair},               // Q3_K
    {Codes::kBits4, Scales::kHalf},                   // Q4_0
    {Codes::kBits4, Scales::kBytesAndMinimum},        // Q4_K
    {Codes::kBits4, Scales::kHalfAndMinimum},         // Q4_1, AFFINE4
    {Codes::kBits5, Scales::kHalf},                   // Q5_0
    {Codes::kBits5, Scales::kBytesAndMinimum},        // Q5_K
    {Codes::kBits5, Scales::kHalfAndMinimum},         // Q5_1
    {Codes::kBits6, Scales::kBytePair},               // Q6_K
    {Codes::kBits8, Scales::kHalf},                   // Q8_0
    {Codes::kBits8, Scales::kHalfAndMinimum},         // AFFINE8
    {Codes::kTable4, Scales::kExponent},              // MXFP4
    {Codes::kTable4, Scales::kFloat8Pair},            // NVFP4
    {Codes::kTable4, Scales::kHalf},                  // IQ4_NL
    {Codes::kTable4, Scales::kByte},                  // IQ4_XS
    {Codes::kGrid4, Scales::kOddNibbleInSigns},       // IQ3_XXS
    {Codes::kGrid4, Scales::kOddNibble},              // IQ3_S
    {Codes::kGrid8, Scales::kOddNibbleInSigns},       // IQ2_XXS
    {Codes::kGrid8, Scales::kOddNibblePair},          // IQ2_XS, IQ2_S
    {Codes::kShiftedGrid8, Scales::kOddNibblePair}};  // IQ1_S, IQ1_M

// Offsets are in bytes. The fields come first, and the codes last, so that a prefetch of the start
// of a row has all that its first units need.
struct RowLayout {
  int units = 0;
  int bytes = 0;
  int headers_offset = 0;
  int high_offset = 0;
  int codes_offset = 0;
  int header_shift = 0;  // A header serves 2^header_shift units.
  int code_zero = 0;     // This code means a weight of zero, before any minimum is added.
  float odd_factor = 1;  // This multiplies the scales that are odd nibbles.
  uint32_t levels[4]{};  // These are 16 signed bytes, of which an 8-weight codebook uses six.
  // A kGrid4 entry is four positive bytes. Any other has a nibble for each weight, which is the
  // index of a level once the weight's sign or shift is added as the lowest bit.
  const uint32_t* codebook = nullptr;

  bool operator==(const RowLayout&) const = default;
};

}  // namespace dyno::cuda
