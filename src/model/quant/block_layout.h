#pragma once

#include <cstdint>

#include "model/quant/tensor_type.h"

// Every quantized type but MXFP8 fits one formula, so the dequantizer and the SIMD kernels are
// written once, over a BlockLayout:
//
//   weight = scale * scale_factor * field(scale field) * level(code)  +/-  minimum * minimum field
//
// Most blocks of 256 weights have a small integer field for each group of 16 or 32, and subtract
// their minimum. Smaller blocks have no such fields, and add it.
namespace dyno {

enum class Levels { kLinear, kNonLinear, kFloat4 };

enum class ScaleKind {
  kHalf,       // The scale is an F16 number, and any minimum follows it.
  kExponent,   // The scale is one byte, e, and stands for 2^(e - 128).
  kScattered,  // The F16 scale is spread over the top four bits of four 16-bit words.
  kInFields,   // A block has no scale; a field is twice its group's, in E4M3.
};

struct BlockLayout {
  TensorType type;
  int weights = 32;
  int bytes = 0;
  int group_weights = 32;
  int code_bits = 4;
  int code_shift = 0;  // A code's own bits start at this bit.
  // If this is not 0, bit 1 of a code is the same for this many adjacent weights.
  int shared_bit_weights = 0;
  int code_zero = 0;  // With linear levels, level(code) = code - code_zero.
  Levels levels = Levels::kLinear;
  const int8_t* level_table = nullptr;  // Any other levels are listed here, for 16 codes.
  int field_bits = 0;
  int field_zero = 0;
  bool odd_fields = false;  // A field f stands for 2f + 1.
  ScaleKind scale = ScaleKind::kHalf;
  int scale_offset = 0;
  float scale_factor = 1;
  bool has_minimum = false;

  [[gnu::always_inline]] constexpr int groups() const { return weights / group_weights; }

  [[gnu::always_inline]] constexpr int level(int code) const {
    return levels == Levels::kLinear ? code - code_zero : level_table[code];
  }

  [[gnu::always_inline]] constexpr int field(int bits) const {
    if (field_bits == 0) return 1;
    return odd_fields ? 2 * bits + 1 : bits - field_zero;
  }

  // The next three give the size of a block once it is repacked. Sixteen six-bit fields share three
  // words, and any other number of them takes a byte each.
  [[gnu::always_inline]] constexpr int fields() const {
    return field_bits == 0 ? 0 : groups() * (has_minimum ? 2 : 1);
  }
  [[gnu::always_inline]] constexpr int repacked_field_bits() const {
    return field_bits == 6 && fields() != 16 ? 8 : field_bits;
  }
  [[gnu::always_inline]] constexpr int repacked_scale_bytes() const {
    if (scale == ScaleKind::kInFields) return 0;
    if (scale == ScaleKind::kExponent) return 1;
    return has_minimum ? 4 : 2;
  }
  // The shared bits of 32 weights take one byte.
  [[gnu::always_inline]] constexpr int repacked_bytes() const {
    return repacked_scale_bytes() + fields() * repacked_field_bits() / 8 + weights * code_bits / 8 +
           (shared_bit_weights == 0 ? 0 : weights / 32);
  }
};

}  // namespace dyno
