#pragma once

#include "model/quant/small_block_formats.h"

// These are the K-quants and IQ4_XS, whose blocks of 256 weights have a field for each group.
namespace dyno::block {

// Each 32 bytes hold four runs of 32 two-bit codes, the lowest bits first.
template <class Block, class Emit>
[[gnu::always_inline]] inline void emit_two_bit_runs(const Block& block, int offset, Emit emit) {
  repeat<Block, 4>([&](int quad) {
    const auto words = read<4>(block, offset + 16 * quad);
    unrolled<4>([&](int run) {
      unrolled<4>([&](int index) {
        emit(quad / 2 * 32 + 8 * run + quad % 2 * 4 + index,
             byte_bits<2>(words.at[index], 2 * run));
      });
    });
  });
}

// Each 32 bytes hold a run of 32 codes in their low nibbles, and the next in their high ones.
template <class Block, class Emit>
[[gnu::always_inline]] inline void emit_nibble_runs(const Block& block, int offset, Emit emit) {
  repeat<Block, 4>([&](int part) {
    const auto words = read<8>(block, offset + 32 * part);
    unrolled<8>([&](int index) {
      emit(16 * part + index, byte_bits<4>(words.at[index], 0));
      emit(16 * part + 8 + index, byte_bits<4>(words.at[index], 4));
    });
  });
}

// Unpacks eight scales and eight minimums, of six bits each, from the twelve bytes after a block's
// own scale and minimum.
template <class Block>
[[gnu::always_inline]] inline void unpack_six_bit_pairs(const Block& block, Word<Block>* fields) {
  const auto words = read<4>(block, 0);
  unrolled<2>([&](int kind) {
    fields[2 * kind] = byte_bits<6>(words.at[1 + kind], 0);
    fields[2 * kind + 1] =
        byte_bits<4>(words.at[3], 4 * kind) | byte_bits<2>(words.at[1 + kind], 6, 4);
  });
}

// Adds a top bit to each code. Bit r of 32 bytes belongs to run r of 32 codes.
template <int Place, class Block, class Emit>
[[gnu::always_inline]] inline auto with_top_bits(const Block& block, int offset, Emit emit) {
  return [bits = read<8>(block, offset), emit](unsigned step, Word<Block> low) {
    emit(step, low | (bits.at[step % 8] >> step / 8 & kEveryByte) << Place);
  };
}

struct Q2_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ2_K,
                                       .weights = 256,
                                       .bytes = 84,
                                       .group_weights = 16,
                                       .code_bits = 2,
                                       .field_bits = 4,
                                       .scale_offset = 80,
                                       .has_minimum = true};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<4>(block, 0);
    unrolled<8>(
        [&](int index) { fields[index] = byte_bits<4>(words.at[index % 4], index / 4 * 4); });
    emit_two_bit_runs(block, 16, emit);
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
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<4>(block, 92);  // The fields are in the last three of these.
    unrolled<4>([&](int index) {
      fields[index] = byte_bits<4>(words.at[1 + index % 2], index / 2 * 4) |
                      byte_bits<2>(words.at[3], 2 * index, 4);
    });
    emit_two_bit_runs(block, 32, with_top_bits<2>(block, 0, emit));
  }
};

struct Q4_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ4_K,
                                       .weights = 256,
                                       .bytes = 144,
                                       .field_bits = 6,
                                       .has_minimum = true};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    unpack_six_bit_pairs(block, fields);
    emit_nibble_runs(block, 16, emit);
  }
};

struct Q5_K {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ5_K,
                                       .weights = 256,
                                       .bytes = 176,
                                       .code_bits = 5,
                                       .field_bits = 6,
                                       .has_minimum = true};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    unpack_six_bit_pairs(block, fields);
    emit_nibble_runs(block, 48, with_top_bits<4>(block, 16, emit));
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
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<4>(block, 192);
    unrolled<4>([&](int index) { fields[index] = words.at[index] ^ 0x80 * kEveryByte; });
    // Each half of the block has 64 bytes of low nibbles, and 32 bytes of the bits above them.
    repeat<Block, 4>([&](int quad) {
      const auto high = read<4>(block, 128 + 16 * quad);
      unrolled<2>([&](int part) {
        const auto low = read<4>(block, quad / 2 * 64 + 32 * part + quad % 2 * 16);
        unrolled<8>([&](int index) {
          const int run = part + index / 4 * 2;
          emit(quad / 2 * 32 + 8 * run + quad % 2 * 4 + index % 4,
               byte_bits<4>(low.at[index % 4], index / 4 * 4) |
                   byte_bits<2>(high.at[index % 4], 2 * run, 4));
        });
      });
    });
  }
};

struct IQ4_XS {
  static constexpr BlockLayout kLayout{.type = TensorType::kIQ4_XS,
                                       .weights = 256,
                                       .bytes = 136,
                                       .levels = Levels::kNonLinear,
                                       .level_table = kNonLinearLevels,
                                       .field_bits = 6,
                                       .field_zero = 32};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<4>(block, 0);
    unrolled<2>([&](int index) {
      fields[index] = spread_nibbles(words.at[1] >> 16 * index) |
                      spread_pairs(words.at[0] >> (16 + 8 * index)) << 4;
    });
    repeat<Block, 8>([&](int group) { emit_nibbles(block, 8 + 16 * group, 8 * group, emit); });
  }
};

}  // namespace dyno::block
