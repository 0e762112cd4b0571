#pragma once

#include <cstdint>

#include "model/quant/tensor_type.h"

// Each quantized type has one unpacker here. All but MXFP8 fit one formula, so the dequantizer and
// the SIMD kernels are written once, over a BlockLayout:
//
//   weight = scale * (scale field - field_zero) * level(code)  +/-  minimum * minimum field
//
// Blocks of 256 weights have a small integer field for each group of 16 or 32, and subtract their
// minimum. Smaller blocks have no such fields, and add it.
//
// The unpackers are always inlined: files built for different instruction sets include them, and
// must not share a compiled copy.
namespace dyno {

enum class Levels { kLinear, kNonLinear, kFloat4 };

inline constexpr int8_t kNonLinearLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                1,    13,   25,  38,  53,  69,  89,  113};
// These are the E2M1 values, doubled to make them integers.
inline constexpr int8_t kFloat4Levels[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                             0, -1, -2, -3, -4, -6, -8, -12};

struct BlockLayout {
  TensorType type;
  int weights = 32;
  int bytes = 0;
  int group_weights = 32;
  int code_bits = 4;
  int code_zero = 0;  // With linear levels, level(code) = code - code_zero.
  Levels levels = Levels::kLinear;
  int field_bits = 0;
  int field_zero = 0;
  int scale_offset = 0;  // The F16 scale is at this byte, and any minimum follows it.
  bool has_minimum = false;
  bool exponent_scale = false;  // The scale is one byte, e, and stands for 2^(e - 128).
  bool float_fields = false;    // A block has no scale; a field is twice its group's, in E4M3.

  [[gnu::always_inline]] constexpr int groups() const { return weights / group_weights; }

  [[gnu::always_inline]] constexpr int level(int code) const {
    if (levels == Levels::kLinear) return code - code_zero;
    return levels == Levels::kNonLinear ? kNonLinearLevels[code] : kFloat4Levels[code];
  }
};

// Each format has unpack(block, codes, fields), which writes a byte for each weight to `codes`,
// and the groups' scale fields, then their minimum fields, to `fields`.
namespace block {

using Source = const uint8_t* __restrict;
using Target = uint8_t* __restrict;

// Spreads `Bytes` bytes into runs of `Bytes` codes, the lowest `Bits` bits of each byte first.
// With a `Shift`, they are added above the bits that the codes already have.
template <int Bits, int Bytes, int Shift = 0>
[[gnu::always_inline]] inline void spread(Source packed, Target codes) {
#pragma GCC unroll 8
  for (int run = 0; run < 8 / Bits; ++run) {
#pragma GCC unroll 1  // Unrolled, this loop would not be vectorized.
    for (int index = 0; index < Bytes; ++index) {
      const int bits = (packed[index] >> (run * Bits)) & ((1 << Bits) - 1);
      uint8_t& code = codes[run * Bytes + index];
      code = static_cast<uint8_t>(Shift == 0 ? bits : code | bits << Shift);
    }
  }
}

template <int Offset>
struct Nibbles {
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target /*fields*/) {
    spread<4, 16>(block + Offset, codes);
  }
};

// A block holds the fifth bit of each of its 32 weights in order, and then their low nibbles.
template <int Offset>
struct FiveBits {
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target /*fields*/) {
    spread<4, 16>(block + Offset + 4, codes);
    for (int index = 0; index < 8; ++index) {
      // The multiplication puts each of four bits at the bottom of a byte of its own.
      const uint32_t bits = (block[Offset + index / 2] >> (index % 2 * 4)) & 0xfU;
      uint32_t word = 0;
      __builtin_memcpy(&word, codes + 4 * index, 4);
      word |= (bits * 0x00204081U & 0x01010101U) << 4;
      __builtin_memcpy(codes + 4 * index, &word, 4);
    }
  }
};

// Unpacks eight scales and eight minimums, of six bits each, from twelve bytes.
[[gnu::always_inline]] inline void unpack_six_bit_pairs(Source packed, Target fields) {
  for (int index = 0; index < 4; ++index) {
    fields[index] = packed[index] & 63;
    fields[index + 4] = (packed[index + 8] & 15) | (packed[index] >> 6) << 4;
    fields[index + 8] = packed[index + 4] & 63;
    fields[index + 12] = (packed[index + 8] >> 4) | (packed[index + 4] >> 6) << 4;
  }
}

struct Q4_0 : Nibbles<2> {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ4_0, .bytes = 18, .code_zero = 8};
};

struct Q4_1 : Nibbles<4> {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ4_1, .bytes = 20, .has_minimum = true};
};

struct Q5_0 : FiveBits<2> {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kQ5_0, .bytes = 22, .code_bits = 5, .code_zero = 16};
};

struct Q5_1 : FiveBits<4> {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kQ5_1, .bytes = 24, .code_bits = 5, .has_minimum = true};
};

struct IQ4_NL : Nibbles<2> {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kIQ4_NL, .bytes = 18, .levels = Levels::kNonLinear};
};

struct MXFP4 : Nibbles<1> {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kMXFP4, .bytes = 17, .levels = Levels::kFloat4, .exponent_scale = true};
};

struct Q8_0 {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kQ8_0, .bytes = 34, .code_bits = 8, .code_zero = 128};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target /*fields*/) {
    for (int index = 0; index < 32; ++index) codes[index] = block[2 + index] ^ 0x80;
  }
};

struct Q2_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ2_K,
                                       .weights = 256,
                                       .bytes = 84,
                                       .group_weights = 16,
                                       .code_bits = 2,
                                       .field_bits = 4,
                                       .scale_offset = 80,
                                       .has_minimum = true};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    spread<4, 16>(block, fields);
    for (int half = 0; half < 2; ++half) spread<2, 32>(block + 16 + 32 * half, codes + 128 * half);
  }
};

struct Q3_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ3_K,
                                       .weights = 256,
                                       .bytes = 110,
                                       .group_weights = 16,
                                       .code_bits = 3,
                                       .code_zero = 4,
                                       .field_bits = 6,
                                       .field_zero = 32,
                                       .scale_offset = 108};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    for (int half = 0; half < 2; ++half) spread<2, 32>(block + 32 + 32 * half, codes + 128 * half);
    spread<1, 32, 2>(block, codes);
    spread<4, 8>(block + 96, fields);
    spread<2, 4, 4>(block + 104, fields);
  }
};

struct Q4_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ4_K,
                                       .weights = 256,
                                       .bytes = 144,
                                       .field_bits = 6,
                                       .has_minimum = true};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    unpack_six_bit_pairs(block + 4, fields);
    for (int part = 0; part < 4; ++part) spread<4, 32>(block + 16 + 32 * part, codes + 64 * part);
  }
};

struct Q5_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ5_K,
                                       .weights = 256,
                                       .bytes = 176,
                                       .code_bits = 5,
                                       .field_bits = 6,
                                       .has_minimum = true};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    unpack_six_bit_pairs(block + 4, fields);
    for (int part = 0; part < 4; ++part) spread<4, 32>(block + 48 + 32 * part, codes + 64 * part);
    spread<1, 32, 4>(block + 16, codes);
  }
};

struct Q6_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ6_K,
                                       .weights = 256,
                                       .bytes = 210,
                                       .group_weights = 16,
                                       .code_bits = 6,
                                       .code_zero = 32,
                                       .field_bits = 8,
                                       .field_zero = 128,
                                       .scale_offset = 208};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    for (int half = 0; half < 2; ++half) {
      spread<4, 64>(block + 64 * half, codes + 128 * half);
      spread<2, 32, 4>(block + 128 + 32 * half, codes + 128 * half);
    }
    for (int group = 0; group < 16; ++group) fields[group] = block[192 + group] ^ 0x80;
  }
};

struct IQ4_XS {
  static constexpr BlockLayout kLayout{.type = TensorType::kIQ4_XS,
                                       .weights = 256,
                                       .bytes = 136,
                                       .levels = Levels::kNonLinear,
                                       .field_bits = 6,
                                       .field_zero = 32};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    for (int group = 0; group < 8; ++group) {
      const int low = (block[4 + group / 2] >> (group % 2 * 4)) & 15;
      const int high = (block[2 + group / 4] >> (group % 4 * 2)) & 3;
      fields[group] = static_cast<uint8_t>(low | high << 4);
      spread<4, 16>(block + 8 + 16 * group, codes + 32 * group);
    }
  }
};

struct NVFP4 {
  static constexpr BlockLayout kLayout{.type = TensorType::kNVFP4,
                                       .weights = 64,
                                       .bytes = 36,
                                       .group_weights = 16,
                                       .levels = Levels::kFloat4,
                                       .field_bits = 8,
                                       .float_fields = true};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target fields) {
    for (int group = 0; group < 4; ++group) {
      // As in ggml, the sign is ignored and NaN is zero.
      fields[group] = block[group] == 0x7f ? 0 : block[group] & 0x7f;
      spread<4, 8>(block + 4 + 8 * group, codes + 16 * group);
    }
  }
};

// As in MLX and AWQ, a block holds a scale and a bias, and then 64 unsigned codes in order.
template <TensorType Type, int Bits>
struct Affine {
  static constexpr BlockLayout kLayout{
      .type = Type, .weights = 64, .bytes = 4 + 8 * Bits, .code_bits = Bits, .has_minimum = true};
  [[gnu::always_inline]] static void unpack(Source block, Target codes, Target /*fields*/) {
    for (int index = 0; index < 8 * Bits; ++index) {
      spread<Bits, 1>(block + 4 + index, codes + 8 / Bits * index);
    }
  }
};

// A block holds a byte e that stands for 2^(e - 127), and then 32 weights in E4M3. Those are not
// small integers, so they are multiplied as floats.
struct MXFP8 {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = 33;
};

template <class... Formats, class Visitor>
[[gnu::always_inline]] inline bool visit_among(TensorType type, Visitor& visitor) {
  return ((Formats::kLayout.type == type && (visitor(Formats{}), true)) || ...);
}

}  // namespace block

// Calls `visitor` with the format of a type that fits the formula, or else returns false.
template <class Visitor>
[[gnu::always_inline]] inline bool visit_block_format(TensorType type, Visitor visitor) {
  return block::visit_among<
      block::Q8_0, block::Q4_0, block::Q4_1, block::Q5_0, block::Q5_1, block::Q2_K, block::Q3_K,
      block::Q4_K, block::Q5_K, block::Q6_K, block::IQ4_NL, block::IQ4_XS, block::MXFP4,
      block::NVFP4, block::Affine<TensorType::kAffine4, 4>, block::Affine<TensorType::kAffine8, 8>>(
      type, visitor);
}

}  // namespace dyno
