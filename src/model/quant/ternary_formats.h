#pragma once

#include "model/quant/k_formats.h"

// These are the ternary and 1-bit formats, which have one scale for a whole block.
namespace dyno::block {

// A byte is a base-3 fraction of five digits, scaled to 256. Tripling it carries out the next
// digit.
struct TQ1_0 {
  static constexpr BlockLayout kLayout{.type = TensorType::kTQ1_0,
                                       .weights = 256,
                                       .bytes = 54,
                                       .code_bits = 2,
                                       .code_zero = 1,
                                       .scale_offset = 52};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    const auto emit_digits = [&](Word<Block> word, int digits, int first_step, int spacing) {
      Word<Block> even = word;
      Word<Block> odd = word >> 8;
      for (int digit = 0; digit < digits; ++digit) {
        even = (even & kEvenBytes) * 3;
        odd = (odd & kEvenBytes) * 3;
        emit(first_step + digit * spacing, (even >> 8 & kEvenBytes) | (odd & ~kEvenBytes));
      }
    };
    repeat<Block, 3>([&](int quad) {
      const auto words = read<4>(block, 16 * quad);
      unrolled<4>([&](int index) {
        emit_digits(words.at[index], 5, (quad < 2 ? 4 * quad : 40) + index, quad < 2 ? 8 : 4);
      });
    });
    emit_digits(block.word(48), 4, 60, 1);
  }
};

struct TQ2_0 {
  static constexpr BlockLayout kLayout{.type = TensorType::kTQ2_0,
                                       .weights = 256,
                                       .bytes = 66,
                                       .code_bits = 2,
                                       .code_zero = 1,
                                       .scale_offset = 64};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    emit_two_bit_runs(block, 0, emit);
  }
};

struct Q1_0 {
  static constexpr BlockLayout kLayout{.type = TensorType::kQ1_0,
                                       .weights = 128,
                                       .bytes = 18,
                                       .code_bits = 1,
                                       .code_shift = 1,
                                       .code_zero = 1};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    const auto words = read<4>(block, 2);
    repeat<Block, 4>([&](int index) {
      unrolled<8>([&](int nibble) {
        emit(8 * index + nibble, Block::spread_bits(words.at[index], nibble) << 1);
      });
    });
  }
};

struct Q2_0 {
  static constexpr BlockLayout kLayout{
      .type = TensorType::kQ2_0, .weights = 64, .bytes = 18, .code_bits = 2, .code_zero = 1};
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* /*fields*/, Emit emit) {
    const auto words = read<4>(block, 2);
    unrolled<4>([&](int index) {
      // A byte holds a step, so these swaps transpose the word as 4 x 4 pairs of bits.
      Word<Block> word = words.at[index];
      Word<Block> swapped = (word ^ word >> 6) & 0x00cc00ccU;
      word ^= swapped | swapped << 6;
      swapped = (word ^ word >> 12) & 0x0000f0f0U;
      word ^= swapped | swapped << 12;
      unrolled<4>([&](int step) { emit(4 * index + step, byte_bits<2>(word, 2 * step)); });
    });
  }
};

}  // namespace dyno::block
