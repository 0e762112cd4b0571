#pragma once

// This is the layout of a matrix in GPU memory. A row is cut into units, each of which one lane
// reads in one or two 16-byte loads. GGUF blocks are not aligned for that, so a quantized row is
// sorted into planes, in which loads coalesce. Rows of floats stay as they are, for cuBLASLt.
namespace dyno::cuda {

// A unit has 16 bytes of floats, or 32 integer codes.
enum class Codes {
  kFloat32,
  kFloat16,
  kBfloat16,
  kFloat8,
  kBits4,
  kBits5,
  kBits6,
  kBits8,
  kFloat4
};

// How a unit's scales are stored. Each unit has its own field, and several units may share a
// header.
enum class Scales {
  kNone,
  kHalf,             // The field is the scale.
  kExponent,         // One exponent byte scales 32 weights, as in MXFP4 and MXFP8.
  kFloat8Pair,       // Each half has a scale in E4M3.
  kBytePair,         // Each half has a signed byte, which multiplies the header's scale.
  kBytesAndMinimum,  // One byte multiplies the header's scale, and one its minimum.
  kHalfAndMinimum,   // There is no field; the header has a scale and a minimum.
};

struct Encoding {
  Codes codes = Codes::kFloat32;
  Scales scales = Scales::kNone;

  constexpr bool is_integer() const { return codes >= Codes::kBits4; }
  constexpr bool is_plain() const { return scales == Scales::kNone; }
  constexpr int unit_weights() const {
    if (is_integer()) return 32;
    if (codes == Codes::kFloat8) return 16;
    return codes == Codes::kFloat32 ? 4 : 8;
  }
  // Returns how many words of a unit hold the code bits above the fourth.
  constexpr int high_words() const {
    if (codes == Codes::kBits5) return 1;
    return codes == Codes::kBits6 ? 2 : 0;
  }
  constexpr bool has_header() const { return scales >= Scales::kBytePair; }
  constexpr bool has_two_scales() const {
    return scales == Scales::kFloat8Pair || scales == Scales::kBytePair;
  }
  constexpr int field_bytes() const {
    if (is_plain() || scales == Scales::kHalfAndMinimum) return 0;
    return scales == Scales::kExponent ? 1 : 2;
  }

  bool operator==(const Encoding&) const = default;
};

// These encodings have kernels.
inline constexpr Encoding kEncodings[] = {
    {Codes::kFloat32},
    {Codes::kFloat16},
    {Codes::kBfloat16},
    {Codes::kFloat8, Scales::kExponent},
    {Codes::kBits4, Scales::kHalf},
    {Codes::kBits5, Scales::kHalf},
    {Codes::kBits8, Scales::kHalf},
    {Codes::kBits4, Scales::kBytesAndMinimum},
    {Codes::kBits5, Scales::kBytesAndMinimum},
    {Codes::kBits6, Scales::kBytePair},
    {Codes::kFloat4, Scales::kExponent},
    {Codes::kFloat4, Scales::kFloat8Pair},
    {Codes::kBits4, Scales::kHalfAndMinimum},
    {Codes::kBits5, Scales::kHalfAndMinimum},
    {Codes::kBits8, Scales::kHalfAndMinimum},
};

// Offsets are in bytes. The fields come first, and the codes last, so that a prefetch of the start
// of a row has all that its first units need.
struct RowLayout {
  int units = 0;
  int bytes = 0;
  int headers_offset = 0;
  int high_offset = 0;
  int codes_offset = 0;
  int header_shift = 0;  // A header serves 2^header_shift units.
  float code_zero = 0;   // This code means a weight of zero, before any minimum is added.

  bool operator==(const RowLayout&) const = default;
};

}  // namespace dyno::cuda
