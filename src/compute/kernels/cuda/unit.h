#pragma once

#include "compute/kernels/cuda/warp.h"

namespace dyno::cuda {

// Converts a byte by placing it in the low mantissa bits of 2^23, because integer conversion is
// slow.
DYNO_DEVICE float float_of_byte(uint32_t word, uint32_t index) {
  return float_of_bits(pick_bytes(word, 0x4b000000, 0x7440 | index)) - 0x1p23F;
}

// weight = scale * code + offset, for each half of a unit.
struct UnitScales {
  float scales[2];
  float offsets[2];
};

// One unit of a row, as loaded. Loading is separate from decoding, so that many loads are in flight
// together.
template <Codes OwnCodes, Scales OwnScales>
class Unit {
  static constexpr Encoding kEncoding{OwnCodes, OwnScales};
  static constexpr int kHighWords = kEncoding.high_words();
  static constexpr int kFieldBytes = kEncoding.field_bytes();
  static constexpr bool kHasHeader = kEncoding.has_header();

 public:
  static constexpr int kWeights = kEncoding.unit_weights();
  static constexpr bool kIsInteger = kEncoding.is_integer();
  static constexpr bool kHasTwoScales = kEncoding.has_two_scales();

  DYNO_DEVICE void load(const uint8_t* row, const RowLayout& layout, int unit) {
    const auto* codes = reinterpret_cast<const Words*>(row + layout.codes_offset);
    words_ = load_once(codes + unit);
    if constexpr (OwnCodes == Codes::kBits8) more_words_ = load_once(codes + layout.units + unit);
    if constexpr (kHighWords > 0) {
      const auto high =
          reinterpret_cast<const Packet<uint32_t, kHighWords>*>(row + layout.high_offset)[unit];
      more_words_.at[0] = high.at[0];
      more_words_.at[1] = high.at[kHighWords - 1];
    }
    if constexpr (kFieldBytes == 1) field_ = row[unit >> (kWeights == 16 ? 1 : 0)];
    if constexpr (kFieldBytes == 2) field_ = reinterpret_cast<const uint16_t*>(row)[unit];
    if constexpr (kHasHeader) {
      header_ = reinterpret_cast<const uint32_t*>(
          row + layout.headers_offset)[unit >> layout.header_shift];
    }
  }

  // Returns code 4 * index and the next three, as signed bytes.
  DYNO_DEVICE uint32_t four_codes(int index) const {
    if constexpr (OwnCodes == Codes::kBits8) {
      return index < 4 ? words_.at[index % 4] : more_words_.at[index % 4];
    } else if constexpr (OwnCodes == Codes::kFloat4) {
      // The constants are the bytes of kFloat4Levels. Three bits pick the magnitude, and the fourth
      // the sign.
      const uint32_t codes = words_.at[index / 2] >> (index % 2 * 16);
      return pick_bytes(pick_bytes(0x03020100, 0x0c080604, codes & 0x7777),
                        pick_bytes(0xfdfeff00, 0xf4f8fafc, codes & 0x7777),
                        0x3210 | (codes >> 1 & 0x4444));
    } else {
      const uint32_t low = words_.at[index % 4] >> (index / 4 * 4) & 0x0f0f0f0f;
      if constexpr (kHighWords == 0) return low;
      const uint32_t high = more_words_.at[index / 4];
      const int shift = index * kHighWords % 8;
      return low | ((shift < 4 ? high << (4 - shift) : high >> (shift - 4)) &
                    (kHighWords == 1 ? 0x10101010 : 0x30303030));
    }
  }

  // Returns one float weight, before scaling.
  DYNO_DEVICE float value(int index) const {
    const uint32_t word = words_.at[index * 4 / kWeights];
    if constexpr (OwnCodes == Codes::kFloat32) return float_of_bits(word);
    if constexpr (OwnCodes == Codes::kFloat16) return float_of_half(word >> (index % 2 * 16));
    if constexpr (OwnCodes == Codes::kBfloat16) {
      return float_of_bits(index % 2 == 0 ? word << 16 : word & 0xffff0000);
    }
    // Shifted into F16, an E4M3 number is 256 times too small. Two are shifted at once.
    const uint32_t pair = index % 2 == 0 ? word << 8 : word;
    return float_of_half(((pair & 0x80008000) | (pair >> 1 & 0x3f803f80)) >> (index / 2 % 2 * 16));
  }

  DYNO_DEVICE UnitScales scales(float code_zero) const {
    float first = 1;
    float second = 1;
    float minimum = 0;
    if constexpr (OwnScales == Scales::kHalf) {
      first = float_of_half(field_);
    } else if constexpr (OwnScales == Scales::kExponent) {
      first = float_of_bits(field_ << 23) * (kIsInteger ? 0.5F : 256);
    } else if constexpr (OwnScales == Scales::kFloat8Pair) {
      first = 128 * float_of_half((field_ & 0xff) << 7);
      second = 128 * float_of_half(field_ >> 8 << 7);
    } else if constexpr (OwnScales == Scales::kBytePair) {
      first = float_of_half(header_) * (float_of_byte(field_, 0) - 128);
      second = float_of_half(header_) * (float_of_byte(field_, 1) - 128);
    } else if constexpr (OwnScales == Scales::kBytesAndMinimum) {
      first = float_of_half(header_) * float_of_byte(field_, 0);
      minimum = -float_of_half(header_ >> 16) * float_of_byte(field_, 1);
    } else if constexpr (OwnScales == Scales::kHalfAndMinimum) {
      first = float_of_half(header_);
      minimum = float_of_half(header_ >> 16);
    }
    if constexpr (!kHasTwoScales) second = first;
    return {{first, second}, {minimum - first * code_zero, minimum - second * code_zero}};
  }

 private:
  Words words_{};
  Words more_words_{};
  uint32_t field_ = 0;
  uint32_t header_ = 0;
};

}  // namespace dyno::cuda
