#pragma once

#include <type_traits>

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
  static constexpr int kHeaderBytes = kEncoding.header_bytes();
  static constexpr bool kHasCodebook = kEncoding.has_codebook();
  using CodeWords = Packet<uint32_t, kEncoding.code_bytes() / 4>;

 public:
  static constexpr int kWeights = kEncoding.unit_weights();
  static constexpr bool kIsInteger = kEncoding.is_integer();
  static constexpr bool kHasTwoScales = kEncoding.has_two_scales();
  static constexpr bool kHasMinimum = kEncoding.has_minimum();
  static constexpr bool kHasCodeZero = kEncoding.has_code_zero();

  template <Reuse OwnReuse>
  DYNO_DEVICE void load(const uint8_t* row, const RowLayout& layout, int unit) {
    const auto* codes = reinterpret_cast<const CodeWords*>(row + layout.codes_offset);
    words_ = load_weights<OwnReuse>(codes + unit);
    if constexpr (OwnCodes == Codes::kBits8) {
      more_words_ = load_weights<OwnReuse>(codes + layout.units + unit);
    }
    if constexpr (kHighWords > 0) {
      const auto high =
          reinterpret_cast<const Packet<uint32_t, kHighWords>*>(row + layout.high_offset)[unit];
      more_words_.at[0] = high.at[0];
      more_words_.at[1] = high.at[kHighWords - 1];
    }
    if constexpr (kFieldBytes == 1) field_ = row[unit >> (kWeights == 16 ? 1 : 0)];
    if constexpr (kFieldBytes == 2) field_ = reinterpret_cast<const uint16_t*>(row)[unit];
    if constexpr (kHeaderBytes > 0) {
      using Header = std::conditional_t<kHeaderBytes == 2, uint16_t, uint32_t>;
      header_ =
          reinterpret_cast<const Header*>(row + layout.headers_offset)[unit >> layout.header_shift];
    }
  }

  // Returns code 4 * index and the next three, as signed bytes.
  DYNO_DEVICE uint32_t four_codes(int index, const RowLayout& layout) const {
    if constexpr (OwnCodes == Codes::kBits8) {
      return index < 4 ? words_.at[index % 4] : more_words_.at[index % 4];
    } else if constexpr (OwnCodes == Codes::kTable4) {
      // Three bits pick from each half of the levels, and the fourth picks the half.
      const uint32_t codes = words_.at[index / 2] >> (index % 2 * 16);
      return pick_bytes(pick_bytes(layout.levels[0], layout.levels[1], codes & 0x7777),
                        pick_bytes(layout.levels[2], layout.levels[3], codes & 0x7777),
                        0x3210 | (codes >> 1 & 0x4444));
    } else if constexpr (OwnCodes == Codes::kGrid4) {
      const uint32_t entry =
          pick_bytes(words_.at[index / 4], 0, 0x4440 | index % 4) | (field_ >> index & 0x100);
      const uint32_t minus = signs() >> (index % 2 * 4 + index / 2) & 0x01010101;
      // No magnitude is zero, so negating one does not carry into the next.
      return (layout.codebook[entry] ^ minus * 0xff) + minus;
    } else if constexpr (kHasCodebook) {
      return pick_bytes(layout.levels[0], layout.levels[1],
                        eight_levels(index / 2, layout) >> (index % 2 * 16));
    } else {
      constexpr int kLowBits = sizeof(CodeWords) / 4;
      const uint32_t low = kLowBits == 2
                               ? words_.at[index / 4] >> (index % 4 * 2) & 0x03030303
                               : words_.at[index % kLowBits] >> (index / 4 * 4) & 0x0f0f0f0f;
      if constexpr (kHighWords == 0) return low;
      const uint32_t high = more_words_.at[index / 4];
      const int shift = index * kHighWords % 8 - kLowBits;
      return low | ((shift < 0 ? high << -shift : high >> shift) &
                    (kHighWords == 1 ? 0x01010101U : 0x03030303U) << kLowBits);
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

  DYNO_DEVICE UnitScales scales(const RowLayout& layout) const {
    UnitScales line;
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      line.scales[half] = scale_of(kHasTwoScales ? half : 0, layout);
      line.offsets[half] = minimum_of(half);
      if constexpr (kHasCodeZero || OwnScales == Scales::kHalfAndMinimum) {
        line.offsets[half] -= line.scales[half] * static_cast<float>(layout.code_zero);
      }
    }
    return line;
  }

 private:
  DYNO_DEVICE uint32_t sign_word() const {
    if constexpr (OwnCodes == Codes::kGrid4) return more_words_.at[0];
    return words_.at[1];
  }

  // Bit e of the result is the parity of the signs of run e.
  DYNO_DEVICE uint32_t parities() const {
    uint32_t folded = sign_word() ^ sign_word() >> 16;
    folded ^= folded >> 8;
    return (folded ^ folded >> 4) & 15;
  }

  DYNO_DEVICE uint32_t signs() const {
    return OwnScales == Scales::kOddNibbleInSigns ? sign_word() ^ parities() << 28 : sign_word();
  }

  // Returns a nibble for each weight of a run, which is the index of its level.
  DYNO_DEVICE uint32_t eight_levels(int run, const RowLayout& layout) const {
    const uint32_t low = pick_bytes(words_.at[0], 0, 0x4440 | run);
    if constexpr (OwnCodes == Codes::kShiftedGrid8) {
      const uint32_t nibble = sign_word() >> 4 * run;
      return layout.codebook[low | (nibble & 7) << 8] | (nibble >> 3 & 1) * 0x11111111;
    }
    return layout.codebook[low | (field_ >> 2 * run & 0x300)] | (signs() >> run & 0x11111111);
  }

  DYNO_DEVICE float scale_of(int half, const RowLayout& layout) const {
    if constexpr (OwnScales == Scales::kNone) {
      return 1;
    } else if constexpr (OwnScales == Scales::kHalf) {
      return float_of_half(field_);
    } else if constexpr (OwnScales == Scales::kExponent) {
      return float_of_bits(field_ << 23) * (kIsInteger ? 0.5F : 256);
    } else if constexpr (OwnScales == Scales::kFloat8Pair) {
      return 128 * float_of_half((field_ >> 8 * half & 0xff) << 7);
    } else if constexpr (OwnScales == Scales::kByte || OwnScales == Scales::kBytePair) {
      return float_of_half(header_) * (float_of_byte(field_, half) - 128);
    } else if constexpr (OwnScales == Scales::kBytesAndMinimum) {
      return float_of_half(header_) * float_of_byte(field_, 0);
    } else if constexpr (OwnScales == Scales::kNibblesAndMinimum) {
      return float_of_half(header_) * float_of_byte(field_ & 0x0f0f, half);
    } else if constexpr (OwnScales == Scales::kHalfAndMinimum) {
      return float_of_half(header_);
    } else {
      uint32_t nibbles = field_;
      if constexpr (OwnScales == Scales::kOddNibbleInSigns) nibbles = parities();
      if constexpr (OwnCodes == Codes::kShiftedGrid8) nibbles = sign_word() >> 16;
      return float_of_half(header_) * layout.odd_factor *
             float_of_byte((nibbles >> 4 * half & 15) * 2 + 1, 0);
    }
  }

  // Adding -0 changes no number, so the compiler drops the sums of types without a minimum.
  DYNO_DEVICE float minimum_of(int half) const {
    const float minimum = float_of_half(header_ >> 16);
    if constexpr (OwnScales == Scales::kBytesAndMinimum) return -minimum * float_of_byte(field_, 1);
    if constexpr (OwnScales == Scales::kNibblesAndMinimum) {
      return -minimum * float_of_byte(field_ >> 4 & 0x0f0f, half);
    }
    return kHasMinimum ? minimum : -0.0F;
  }

  CodeWords words_{};
  Words more_words_{};
  uint32_t field_ = 0;
  uint32_t header_ = 0;
};

}  // namespace dyno::cuda
