#pragma once

#include "model/quant/block_words.h"

// These are the formats of 4 to 8 bits whose blocks hold 32 or 64 weights.
namespace dyno::block {

inline constexpr int8_t kNonLinearLevels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                1,    13,   25,  38,  53,  69,  89,  113};
// These are the E2M1 values, doubled to make them integers.
inline constexpr int8_t kFloat4Levels[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                             0, -1, -2, -3, -4, -6, -8, -12};

// Sixteen bytes hold the first 16 codes in their low nibbles, and the next 16 in their high ones.
template <class Block, class Emit>
[[gnu::always_inline]] inline void emit_nibbles(const Block& block, int offset, int first_step,
                                                Emit emit) {
  const auto words = read<4>(block, offset);
  unrolled<4>([&](int index) {
    emit(first_step + index, byte_bits<4>(words.at[index], 0));
    emit(first_step + 4 + index, byte_bits<4>(words.at[index], 4));
  });
}

template <int Offset>
struct Nibbles {
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    emit_nibbles(block, Offset, 0, emit);
  }
};

// A block holds the fifth bit of each of its 32 weights in order, and then their low nibbles.
template <int Offset>
struct FiveBits {
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    const Word<Block> fifth_bits = block.word(Offset);
    emit_nibbles(block, Offset + 4, 0, [&](int step, Word<Block> low) {
      emit(step, low | Block::spread_bits(fifth_bits, step) << 4);
    });
  }
};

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
  static constexpr BlockLayout kLayout{.type = TensorType::kIQ4_NL,
                                       .bytes = 18,
                                       .levels = Levels::kNonLinear,
                                       .level_table = kNonLinearLevels};
};

struct MXFP4 : Nibbles<1> {
  static constexpr BlockLayout kLayout{.type = TensorType::kMXFP4,
                                       .bytes = 17,
                                       .levels = Levels::kFloat4,
                                       .level_table = kFloat4Levels,
                                       .scale = ScaleKind::kExponent};
};

struct Q8_0 {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kQ8_0, .bytes = 34, .code_bits = 8, .code_zero = 128};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    const auto words = read<8>(block, 2);
    unrolled<8>([&](int step) { emit(step, words.at[step] ^ 0x80 * kEveryByte); });
  }
};

struct NVFP4 {
  static constexpr BlockLayout kLayout{.type = TensorType::kNVFP4,
                                       .weights = 64,
                                       .bytes = 36,
                                       .group_weights = 16,
                                       .levels = Levels::kFloat4,
                                       .level_table = kFloat4Levels,
                                       .field_bits = 8,
                                       .scale = ScaleKind::kInFields,
                                       .scale_factor = 0.5F};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    // As in ggml, the sign is ignored and the NaN 0x7f is zero.
    constexpr uint32_t kSevenBits = 0x7f * kEveryByte;
    const Word<Block> scales = block.word(0);
    const Word<Block> is_number = (((~scales & kSevenBits) + kSevenBits) | scales) & ~kSevenBits;
    fields[0] = scales & (is_number - (is_number >> 7));
    const auto words = read<8>(block, 4);
    unrolled<8>([&](int index) {
      const int step = index / 2 * 4 + index % 2;
      emit(step, byte_bits<4>(words.at[index], 0));
      emit(step + 2, byte_bits<4>(words.at[index], 4));
    });
  }
};

// As in MLX and AWQ, a block holds a scale and a bias, and then 64 unsigned codes in order.
template <TensorType Type, int Bits>
struct Affine {
  static constexpr BlockLayout kLayout{
      .type = Type, .weights = 64, .bytes = 4 + 8 * Bits, .code_bits = Bits, .has_minimum = true};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    const auto words = read<2 * Bits>(block, 4);
    unrolled<16>([&](int step) {
      if constexpr (Bits == 8) {
        emit(step, words.at[step]);
      } else {
        emit(step, spread_nibbles(words.at[step / 2] >> step % 2 * 16));
      }
    });
  }
};

// A block holds a byte e that stands for 2^(e - 127), and then 32 weights in E4M3. Those are not
// small integers, so they are multiplied as floats.
struct MXFP8 {
  static constexpr int kWeights = 32;
  static constexpr int kBytes = 33;
};

}  // namespace dyno::block
