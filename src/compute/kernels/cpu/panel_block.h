#pragma once

#include <utility>

#include "compute/kernels/cpu/vectors.h"
#include "model/quant/block_words.h"

namespace dyno::simd {

// Rows of a matrix in the GGUF layout, from some column on.
struct StoredRows {
  const uint8_t* data;
  int64_t row_bytes;
};

// Reads the same GGUF block of each row of a panel, with a row in each lane. An unpacker uses it as
// it would a block::ScalarBlock.
template <class Isa, bool Unrolls = false>
class PanelBlock {
 public:
  using Word = typename Isa::Words;
  static constexpr bool kUnrolls = Unrolls;

  // The addresses are hidden from the compiler, which would otherwise keep one on the stack for
  // every row and offset.
  DYNO_INLINE explicit PanelBlock(StoredRows rows) : segment_bytes_(4 * rows.row_bytes) {
    asm volatile("" : "+r"(segment_bytes_));
    DYNO_UNROLL
    for (int row = 0; row < 4; ++row) {
      rows_[row] = rows.data + row * rows.row_bytes;
      asm volatile("" : "+r"(rows_[row]));
    }
  }

  DYNO_INLINE Word word(int offset) const {
    return from_lanes([&](int lane) {
      return load<uint32_t>(rows_[lane % 4] + lane / 4 * segment_bytes_ + offset);
    });
  }

  DYNO_INLINE void quad(int offset, Word* words) const {
    DYNO_UNROLL
    for (int row = 0; row < 4; ++row) {
      words[row] = Isa::load_segments(rows_[row] + offset, segment_bytes_);
    }
    Isa::transpose_segments(words);
  }

  DYNO_INLINE static Word spread_bits(Word bits, int nibble) {
    const Word own_bit = splat<Word>(0x08040201U << nibble % 2 * 4);
    return Isa::smaller_bytes(copy_byte(bits, nibble / 2) & own_bit,
                              splat<Word>(block::kEveryByte));
  }

  // Copies one byte of each lane to all four.
  DYNO_INLINE static Word copy_byte(Word bytes, int byte) {
    return Isa::shuffle_bytes(bytes,
                              (Word(lane_numbers<Isa>()) % 4 * 4 + byte) * block::kEveryByte);
  }

  // Scalar loads are faster than a gather instruction on most processors. The indices are volatile
  // so that they are loaded from memory, which is cheaper than extracting them from a register.
  template <class Index>
  DYNO_INLINE static Word look_up(const uint32_t* table, const Word& indices, int place) {
    struct [[gnu::may_alias]] Lane {
      Index at[4 / sizeof(Index)];
    };
    const auto* lanes = reinterpret_cast<const volatile Lane*>(&indices);
    return from_lanes([&](int lane) { return table[lanes[lane].at[place]]; });
  }

 private:
  template <class Value>
  DYNO_INLINE static Word from_lanes(Value value) {
    return [&]<int... Lanes>(std::integer_sequence<int, Lanes...>) {
      return Word{value(Lanes)...};
    }
    (std::make_integer_sequence<int, Isa::kLanes>{});
  }

  const uint8_t* rows_[4];
  int64_t segment_bytes_;  // Each 16 bytes of a vector hold four rows.
};

// Calls `body` with each of a panel's blocks. If the panel has too few rows, the missing ones
// repeat its last row, and their results are discarded.
template <class Isa, int BlockBytes, class Body>
DYNO_INLINE void for_each_block(StoredRows first, int rows, int blocks, Body body) {
  uint8_t padded[Isa::kLanes * BlockBytes];
  const int64_t row_bytes = rows < Isa::kLanes ? BlockBytes : first.row_bytes;
  for (const uint8_t* data = first.data; blocks > 0; --blocks, data += BlockBytes) {
    if (rows < Isa::kLanes) [[unlikely]] {
      block::rolled<Isa::kLanes>([&](int lane) {
        __builtin_memcpy(padded + lane * BlockBytes,
                         data + smaller(lane, rows - 1) * first.row_bytes, BlockBytes);
      });
    }
    body(StoredRows{rows < Isa::kLanes ? padded : data, row_bytes});
  }
}

// Prefetches a panel's worth of blocks from `upcoming` on, a part at every eighth step of the block
// that is being unpacked.
template <class Isa, class Format>
DYNO_INLINE void prefetch_at_step(const uint8_t* upcoming, unsigned step) {
  constexpr int kPartBytes =
      (Isa::kLanes * Format::kLayout.bytes - 1) / (Format::kLayout.weights / 32) + 1;
  if (step % 8 == 0) prefetch_ahead<kPartBytes>(upcoming, step / 8 * kPartBytes);
}

}  // namespace dyno::simd
