#pragma once

#include "model/quant/block_words.h"
#include "model/quant/codebook_grids.h"

// In these formats an index picks four or eight weights from a codebook. A codebook holds few
// distinct values, so each weight unpacks to a plain code without loss. In IQ2 and IQ3, a code is
// twice the rank of the weight's magnitude, plus one if it is negative. In IQ1, a weight is -1, 0
// or 1, plus or minus an eighth; its code counts eighths from the lowest of those.
//
// A block's indices are all made ready before any is looked up, because scalar loads of a vector
// that has only just been stored would stall.
namespace dyno::block {

inline constexpr int8_t kIq2Levels[16] = {8, -8, 25, -25, 43, -43};
// The format's own values are twice these.
inline constexpr int8_t kIq3XxsLevels[16] = {2,  -2,  6,  -6,  10, -10, 14, -14,
                                             18, -18, 22, -22, 26, -26, 31, -31};
inline constexpr int8_t kIq3SLevels[16] = {1, -1, 3,  -3,  5,  -5,  7,  -7,
                                           9, -9, 11, -11, 13, -13, 15, -15};

constexpr BlockLayout iq1_layout(TensorType type, int bytes, int group_weights,
                                 int shared_bit_weights, ScaleKind scale, int scale_offset) {
  return {.type = type,
          .weights = 256,
          .bytes = bytes,
          .group_weights = group_weights,
          .code_bits = 2,
          .code_shift = 3,
          .shared_bit_weights = shared_bit_weights,
          .code_zero = 9,
          .field_bits = 4,
          .odd_fields = true,
          .scale = scale,
          .scale_offset = scale_offset,
          .scale_factor = 0.125F};
}

constexpr BlockLayout iq2_layout(TensorType type, int bytes, int group_weights) {
  return {.type = type,
          .weights = 256,
          .bytes = bytes,
          .group_weights = group_weights,
          .code_bits = 3,
          .levels = Levels::kNonLinear,
          .level_table = kIq2Levels,
          .field_bits = 4,
          .odd_fields = true,
          .scale_factor = 0.125F};
}

constexpr BlockLayout iq3_layout(TensorType type, int bytes, const int8_t* levels,
                                 float scale_factor) {
  return {.type = type,
          .weights = 256,
          .bytes = bytes,
          .levels = Levels::kNonLinear,
          .level_table = levels,
          .field_bits = 4,
          .odd_fields = true,
          .scale_factor = scale_factor};
}

// Each byte holds seven signs. The eighth is the one that makes the count of minus signs even.
template <class Value>
[[gnu::always_inline]] inline Value complete_signs(Value sevens) {
  Value parity = sevens ^ sevens << 4;
  parity ^= parity << 2;
  parity ^= parity << 1;
  return sevens | (parity & 0x80 * kEveryByte);
}

// A word of the XXS formats holds four runs of seven signs, and above them the group's field.
template <class Value>
[[gnu::always_inline]] inline Value signs_below_field(Value word) {
  const Value halves = (word & 0x3fffU) | (word << 2 & 0x3fff0000U);
  return complete_signs(halves + (halves & 0x3f803f80U));
}

// Collects the top nibbles of four words that lie `spacing` apart.
template <class Value>
[[gnu::always_inline]] inline Value top_nibbles(const Value* words, int spacing) {
  Value nibbles{};
  unrolled<4>([&](int index) { nibbles |= words[index * spacing] >> 28 << 8 * index; });
  return nibbles;
}

// Unpacks the fields of the formats that keep them in order, in a nibble each.
template <int Words, class Block>
[[gnu::always_inline]] inline void unpack_nibble_fields(const Block& block, int offset,
                                                        Word<Block>* fields) {
  unrolled<Words>([&](int index) {
    const Word<Block> word = block.word(offset + 4 * index);
    fields[2 * index] = spread_nibbles(word);
    fields[2 * index + 1] = spread_nibbles(word >> 16);
  });
}

// Joins four indices' low bytes to their high ones, and writes the first and third index, then the
// second and fourth, as 16-bit numbers. The high bytes are the odd ones of `even_high` and
// `odd_high`.
template <class Value>
[[gnu::always_inline]] inline void join_indices(Value low, Value even_high, Value odd_high,
                                                Value* indices) {
  indices[0] = (low & kEvenBytes) | even_high;
  indices[1] = (low >> 8 & kEvenBytes) | odd_high;
}

// Calls use(place, entry) for the four indices that join_indices() wrote.
template <class Block, class Use>
[[gnu::always_inline]] inline void look_up_joined(const uint32_t* grid, const Word<Block>* indices,
                                                  Use use) {
  unrolled<4>([&](int place) {
    use(place, Block::template look_up<uint16_t>(grid, indices[place % 2], place / 2));
  });
}

// Emits the two steps of an IQ2 entry, whose signs are byte `byte` of `signs`.
template <class Block, class Emit>
[[gnu::always_inline]] inline void emit_iq2(Word<Block> entry, Word<Block> signs, int byte,
                                            int step, Emit emit) {
  emit(step, byte_bits<4>(entry, 0) | Block::spread_bits(signs, 2 * byte));
  emit(step + 1, byte_bits<4>(entry, 4) | Block::spread_bits(signs, 2 * byte + 1));
}

// Emits the two steps of an IQ1 entry, which is lowered by an eighth if bit `bit` of `flags` is
// set, and raised if not.
template <class Value, class Emit>
[[gnu::always_inline]] inline void emit_iq1(Value entry, Value flags, int bit, int step,
                                            Emit emit) {
  const Value raised = ((flags >> bit & 1U) - 1U) & 2 * kEveryByte;
  emit(step, byte_bits<2>(entry, 3, 3) | raised);
  emit(step + 1, byte_bits<2>(entry, 5, 3) | raised);
}

// A group has four low bytes of indices, and 16 bits: their three high bits each, its field, and
// its shift.
struct IQ1_S : EmitsInOrder {
  static constexpr BlockLayout kLayout =
      iq1_layout(TensorType::kIQ1_S, 50, 32, 32, ScaleKind::kHalf, 0);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto low = read<8>(block, 2);
    const auto high = read<4>(block, 34);
    unrolled<2>([&](int index) {
      const auto two_fields = [](Word<Block> word) {
        return (word >> 12 & 7U) | (word >> 20 & 0x700U);
      };
      fields[index] = two_fields(high.at[2 * index]) | two_fields(high.at[2 * index + 1]) << 16;
    });
    Word<Block> indices[16];
    unrolled<8>([&](int group) {
      const Word<Block> own = high.at[group / 2] >> group % 2 * 16;
      const Word<Block> apart = (own & 0x3fU) | (own & 0xfc0U) << 10;
      join_indices(low.at[group], apart << 8 & 0x07000700U, apart << 5 & 0x07000700U,
                   indices + 2 * group);
    });
    rolled<4>([&](int pair) {
      unrolled<2>([&](int part) {
        const int group = 2 * pair + part;
        look_up_joined<Block>(
            kIq1Grid.entries, indices + 2 * group, [&](int place, Word<Block> entry) {
              emit_iq1(entry, high.at[pair], 15 + 16 * part, 8 * group + 2 * place, emit);
            });
      });
    });
  }
};

// An index has a nibble with its three high bits and its shift. Each 16 bits at the end hold four
// three-bit fields, and a quarter of the scale.
struct IQ1_M : EmitsInOrder {
  static constexpr BlockLayout kLayout =
      iq1_layout(TensorType::kIQ1_M, 56, 16, 8, ScaleKind::kScattered, 48);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto low = read<8>(block, 0);
    const auto high = read<4>(block, 32);
    unrolled<4>([&](int index) {
      const Word<Block> bits = block.word(48 + index / 2 * 4) >> index % 2 * 16;
      const Word<Block> apart = (bits & 0x3fU) | (bits & 0xfc0U) << 10;
      fields[index] = (apart | apart << 5) & 7 * kEveryByte;
    });
    Word<Block> indices[16];
    unrolled<8>([&](int group) {
      const Word<Block> own = high.at[group / 2] >> group % 2 * 16;
      const Word<Block> apart = (own & 0xffU) | (own & 0xff00U) << 8;
      join_indices(low.at[group], apart << 8 & 0x07000700U, apart << 4 & 0x07000700U,
                   indices + 2 * group);
    });
    rolled<4>([&](int pair) {
      unrolled<2>([&](int part) {
        const int group = 2 * pair + part;
        look_up_joined<Block>(kIq1Grid.entries, indices + 2 * group,
                              [&](int place, Word<Block> entry) {
                                emit_iq1(entry, high.at[pair], 16 * part + 4 * place + 3,
                                         8 * group + 2 * place, emit);
                              });
      });
    });
  }
};

// A group has a word of four indices, and then one of signs and its field.
struct IQ2_XXS : EmitsInOrder {
  static constexpr BlockLayout kLayout = iq2_layout(TensorType::kIQ2_XXS, 66, 32);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<16>(block, 2);
    unrolled<2>([&](int index) { fields[index] = top_nibbles(words.at + 8 * index + 1, 2); });
    rolled<8>([&](int group) {
      const Word<Block> signs = signs_below_field(words.at[2 * group + 1]);
      unrolled<4>([&](int place) {
        emit_iq2<Block>(
            Block::template look_up<uint8_t>(kIq2XxsGrid.entries, words.at[2 * group], place),
            signs, place, 8 * group + 2 * place, emit);
      });
    });
  }
};

// Each 16 bits hold a nine-bit index and seven signs.
struct IQ2_XS : EmitsInOrder {
  static constexpr BlockLayout kLayout = iq2_layout(TensorType::kIQ2_XS, 74, 16);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    unpack_nibble_fields<2>(block, 66, fields);
    const auto words = read<16>(block, 2);
    Word<Block> indices[16];
    unrolled<16>([&](int index) { indices[index] = words.at[index] & 0x01ff01ffU; });
    rolled<8>([&](int group) {
      const Word<Block>* own = words.at + 2 * group;
      const Word<Block> signs =
          complete_signs((own[0] >> 9 & 0x007f007fU) | (own[1] >> 1 & 0x7f007f00U));
      unrolled<4>([&](int place) {
        emit_iq2<Block>(Block::template look_up<uint16_t>(
                            kIq2XsGrid.entries, indices[2 * group + place / 2], place % 2),
                        signs, place / 2 + place % 2 * 2, 8 * group + 2 * place, emit);
      });
    });
  }
};

// A block holds the indices' low bytes, the signs, the indices' two high bits, and the fields.
struct IQ2_S : EmitsInOrder {
  static constexpr BlockLayout kLayout = iq2_layout(TensorType::kIQ2_S, 82, 16);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<20>(block, 2);
    unrolled<4>([&](int index) {
      fields[index] = spread_nibbles(words.at[18 + index / 2] >> index % 2 * 16);
    });
    Word<Block> indices[16];
    unrolled<8>([&](int group) {
      Word<Block> high = words.at[16 + group / 4] >> group % 4 * 8 & 0xffU;
      high |= high << 12;
      join_indices(words.at[group], high << 8 & 0x03000300U, high << 6 & 0x03000300U,
                   indices + 2 * group);
    });
    rolled<8>([&](int group) {
      const Word<Block> signs = words.at[8 + group];
      look_up_joined<Block>(kIq2SGrid.entries, indices + 2 * group,
                            [&](int place, Word<Block> entry) {
                              emit_iq2<Block>(entry, signs, place, 8 * group + 2 * place, emit);
                            });
    });
  }
};

// A block holds 64 indices, and then a word of signs and its field for each group.
struct IQ3_XXS : EmitsInOrder {
  static constexpr BlockLayout kLayout = iq3_layout(TensorType::kIQ3_XXS, 98, kIq3XxsLevels, 0.5F);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    const auto words = read<24>(block, 2);
    unrolled<2>([&](int index) { fields[index] = top_nibbles(words.at + 16 + 4 * index, 1); });
    rolled<8>([&](int group) {
      const Word<Block> signs = signs_below_field(words.at[16 + group]);
      unrolled<8>([&](int place) {
        emit(8 * group + place,
             Block::template look_up<uint8_t>(kIq3XxsGrid.entries, words.at[2 * group + place / 4],
                                              place % 4) |
                 Block::spread_bits(signs, place));
      });
    });
  }
};

// A block holds the indices' low bytes, their ninth bits, the signs, and the fields.
struct IQ3_S : EmitsInOrder {
  static constexpr BlockLayout kLayout = iq3_layout(TensorType::kIQ3_S, 110, kIq3SLevels, 1);
  DYNO_UNPACKER unpack(const Block& block, Word<Block>* fields, Emit emit) {
    unpack_nibble_fields<1>(block, 106, fields);
    const auto words = read<20>(block, 2);  // The first 18 of these hold the indices.
    const auto all_signs = read<8>(block, 74);
    Word<Block> indices[32];
    unrolled<8>([&](int group) {
      Word<Block> high = words.at[16 + group / 4] >> group % 4 * 8 & 0xffU;
      high |= high << 14;
      unrolled<2>([&](int part) {
        join_indices(words.at[2 * group + part], high << (8 - 4 * part) & 0x01000100U,
                     high << (7 - 4 * part) & 0x01000100U, indices + 4 * group + 2 * part);
      });
    });
    rolled<8>([&](int group) {
      const Word<Block> signs = all_signs.at[group];
      unrolled<2>([&](int part) {
        look_up_joined<Block>(kIq3SGrid.entries, indices + 4 * group + 2 * part,
                              [&](int place, Word<Block> entry) {
                                emit(8 * group + 4 * part + place,
                                     entry | Block::spread_bits(signs, 4 * part + place));
                              });
      });
    });
  }
};

}  // namespace dyno::block
