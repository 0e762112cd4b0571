#pragma once

// How a matrix lies in a GPU's memory. A row is cut into units, each of which one lane takes in one
// or two 16-byte loads. Blocks as GGUF stores them are not aligned for that, so a quantized row is
// sorted into planes, in which neighbouring lanes read neighbouring bytes. Rows of floats stay as
// they are, for cuBLASLt.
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

// What a unit has in the planes of fields and of headers. Several units may share a header.
enum class Scales {
  kNone,
  kHalf,             // The field is the scale.
  kExponent,         // A byte for 32 weights, as in MXFP4 and MXFP8.
  kFloat8Pair,       // A scale in E4M3 for each half.
  kBytePair,         // A signed byte for each half, times the header's scale.
  kBytesAndMinimum,  // A byte each for the header's scale and for its minimum.
  kHalfAndMinimum,   // No field: the header has a scale and a minimum.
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
  // Of the bits above the fourth.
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

// Those that have kernels.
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
  int header_shift = 0;  // A header serves 2 to this power of units.
  float code_zero = 0;   // The code of a weight of zero, before any minimum.

  bool operator==(const RowLayout&) const = default;
};

}  // namespace dyno::cuda
