#pragma once

#include <cstdint>

#include "model/quant/block_layout.h"

// An unpacker works on 32-bit words, which hold four codes each, so the same code unpacks one block
// in a scalar or the blocks of several rows in the lanes of a vector. Each format has
//
//   unpack(block, fields, emit)
//
// which calls emit(step, codes) with the codes of weights 4 * step and the next three, in any order
// of steps. It writes the groups' scale fields, then their minimum fields, to `fields`, four to a
// word. `block` is a ScalarBlock or a simd::PanelBlock.
//
// Everything here is always inlined: files built for different instruction sets include it, and
// must not share a compiled copy.
#define DYNO_UNPACKER                \
  template <class Block, class Emit> \
  [[gnu::always_inline]] static void

namespace dyno::block {

inline constexpr uint32_t kEveryByte = 0x01010101U;
inline constexpr uint32_t kLowNibbles = 0x0f0f0f0fU;
inline constexpr uint32_t kEvenBytes = 0x00ff00ffU;

template <class Block>
using Word = typename Block::Word;

template <class Value, int Count>
struct WordArray {
  Value at[Count];
};

// A format that derives from this promises to emit its steps in order.
struct EmitsInOrder {};

struct ScalarBlock {
  using Word = uint32_t;
  static constexpr bool kUnrolls = false;

  const uint8_t* data;

  [[gnu::always_inline]] Word word(int offset) const {
    Word value = 0;
    __builtin_memcpy(&value, data + offset, sizeof value);
    return value;
  }

  // Reads four words, which costs a vector much less than four calls of word().
  [[gnu::always_inline]] void quad(int offset, Word* words) const {
    __builtin_memcpy(words, data + offset, 4 * sizeof(Word));
  }

  // Returns the four bits of nibble `nibble` of `bits`, each at the bottom of a byte of its own.
  [[gnu::always_inline]] static Word spread_bits(Word bits, int nibble) {
    return (bits >> 4 * nibble & 0xfU) * 0x00204081U & kEveryByte;
  }

  // Returns the table's entry for one of the 8- or 16-bit indices in a word.
  template <class Index>
  [[gnu::always_inline]] static Word look_up(const uint32_t* table, const Word& indices,
                                             int place) {
    return table[static_cast<Index>(indices >> 8 * sizeof(Index) * place)];
  }
};

// Reads `Count` words, which must be a multiple of four.
template <int Count, class Block>
[[gnu::always_inline]] inline WordArray<Word<Block>, Count> read(const Block& block, int offset) {
  WordArray<Word<Block>, Count> words;
#pragma GCC unroll 4
  for (int first = 0; first < Count; first += 4) block.quad(offset + 4 * first, words.at + first);
  return words;
}

// Calls body(index) for each index below `Count`, in a loop that is unrolled.
template <int Count, class Body>
[[gnu::always_inline]] inline void unrolled(Body body) {
#pragma GCC unroll 16
  for (int index = 0; index < Count; ++index) body(index);
}

// Calls body(index) for each index below `Count`, in a loop that stays one, to keep the code small.
template <int Count, class Body>
[[gnu::always_inline]] inline void rolled(Body body) {
#pragma GCC unroll 1
  for (int index = 0; index < Count; ++index) body(index);
}

// An unpacker's outer loop is unrolled only for a reader that needs each step as a constant.
template <class Block, int Count, class Body>
[[gnu::always_inline]] inline void repeat(Body body) {
  if constexpr (Block::kUnrolls) {
    unrolled<Count>(body);
  } else {
    rolled<Count>(body);
  }
}

// Returns the `Bits` bits of each byte that start at bit `first`, moved to start at bit `place`.
template <int Bits, class Value>
[[gnu::always_inline]] inline Value byte_bits(Value word, int first, int place = 0) {
  const Value moved = first >= place ? word >> (first - place) : word << (place - first);
  return moved & (((1U << Bits) - 1) << place) * kEveryByte;
}

// Gives each of the four lowest nibbles a byte of its own.
template <class Value>
[[gnu::always_inline]] inline Value spread_nibbles(Value bits) {
  const Value pairs = (bits & 0xffU) | (bits << 8 & 0xff0000U);
  return (pairs | pairs << 4) & kLowNibbles;
}

// Gives each of the four lowest pairs of bits a byte of its own.
template <class Value>
[[gnu::always_inline]] inline Value spread_pairs(Value bits) {
  Value copies = bits & 0xffU;
  copies |= copies << 12;
  return (copies | copies << 6) & 3 * kEveryByte;
}

// Returns a block's scale in the low bits, and any minimum in the high half.
template <class Format, class Block>
[[gnu::always_inline]] inline Word<Block> scale_word(const Block& block) {
  constexpr BlockLayout kLayout = Format::kLayout;
  if constexpr (kLayout.scale == ScaleKind::kScattered) {
    const Word<Block> low = block.word(kLayout.scale_offset);
    const Word<Block> high = block.word(kLayout.scale_offset + 4);
    return (low >> 12 & 0xfU) | (low >> 24 & 0xf0U) | (high >> 4 & 0xf00U) | (high >> 16 & 0xf000U);
  } else if constexpr (kLayout.scale_offset + 4 > kLayout.bytes) {
    return block.word(kLayout.scale_offset - 2) >> 16;  // A whole word would pass the block's end.
  } else {
    return block.word(kLayout.scale_offset);
  }
}

// Unpacks one block to a byte for each code and field. `fields` must hold 32 bytes.
template <class Format>
void unpack_to_bytes(const uint8_t* stored, uint8_t* codes, uint8_t* fields) {
  uint32_t field_words[8] = {};
  Format::unpack(ScalarBlock{stored}, field_words,
                 [&](int step, uint32_t word) { __builtin_memcpy(codes + 4 * step, &word, 4); });
  __builtin_memcpy(fields, field_words, sizeof field_words);
}

}  // namespace dyno::block
