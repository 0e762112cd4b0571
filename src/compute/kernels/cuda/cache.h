#pragma once

#include "compute/kernels/cuda/warp.h"

// Finds positions in the KV cache, and brings tiles of it into shared memory.
namespace dyno::cuda {

// One sequence's part of one KV head's cache.
class SequenceCache {
 public:
  DYNO_DEVICE SequenceCache(const CacheView& cache, const int* table, const SequenceEntry& sequence,
                            int64_t kv_head)
      : page_bytes_(cache.page_bytes),
        pages_(sequence.pages_offset == 0 ? nullptr : table + sequence.pages_offset),
        data_(cache.data + kv_head * cache.pages * page_bytes_) {}

  // Returns the keys of the page that holds a position. Its values are half a page further on.
  DYNO_DEVICE uint8_t* keys(int position) const {
    const int block = position / kCacheBlockPositions;
    return data_ + int64_t{pages_ == nullptr ? block : pages_[block]} * page_bytes_;
  }

 private:
  int page_bytes_;
  const int* pages_;
  uint8_t* data_;
};

// Loads the keys or the values of `Tile` positions as 16-bit floats, into rows that are `Pitch`
// apart. A thread moves pieces of eight. Quantized pieces wait in registers between start() and
// finish(), and are then converted to F16.
template <bool IsQuantized, int Size, int Tile, int Pitch, int Threads>
class TileLoader {
  static constexpr int kPieces = Tile * Size / 8 / Threads;
  static constexpr int kRowsAtOnce = Threads * 8 / Size;

 public:
  DYNO_DEVICE explicit TileLoader(int code_bits) : code_bits_(code_bits) {}

  DYNO_DEVICE void start(const uint8_t* half_page, int position, uint16_t* target) {
    const int first = position % kCacheBlockPositions * (Size / 8) + thread_index();
    // Two threads load the same eight bytes of 4-bit codes.
    const auto* codes = reinterpret_cast<const Packet<uint32_t, 2>*>(half_page) +
                        (code_bits_ == 8 ? first : first >> 1);
    const auto* scales = reinterpret_cast<const uint16_t*>(half_page + kCacheBlockPositions * Size /
                                                                           8 * code_bits_) +
                         (first >> 2);
    DYNO_UNROLL
    for (int turn = 0; turn < kPieces; ++turn) {
      if constexpr (IsQuantized) {
        codes_[turn] = codes[turn * (code_bits_ == 8 ? Threads : Threads / 2)];
        scales_[turn] = scales[turn * Threads / 4];
      } else {
        start_copy(place(target, turn),
                   reinterpret_cast<const Words*>(half_page) + first + turn * Threads);
      }
    }
  }

  // Other threads see the tile after the next barrier.
  DYNO_DEVICE void finish(uint16_t* target) const {
    if constexpr (IsQuantized) {
      DYNO_UNROLL
      for (int turn = 0; turn < kPieces; ++turn) {
        *place(target, turn) = dequantize(codes_[turn], scales_[turn] * 0x10001);
      }
    } else {
      wait_for_copies();
    }
  }

 private:
  DYNO_DEVICE static Words* place(uint16_t* target, int turn) {
    const int first = thread_index() * 8;
    return reinterpret_cast<Words*>(target + (turn * kRowsAtOnce + first / Size) * Pitch +
                                    first % Size);
  }

  // A byte under 0x64 is 1024 plus that byte in F16. The other constants are 1, and minus 1024 and
  // the code of zero.
  DYNO_DEVICE Words dequantize(Packet<uint32_t, 2> codes, uint32_t scales) const {
    const uint32_t nibbles = (thread_index() & 1) == 0 ? codes.at[0] : codes.at[1];
    if (code_bits_ == 4) codes = {{nibbles & 0x0f0f0f0f, nibbles >> 4 & 0x0f0f0f0f}};
    Words pairs;
    DYNO_UNROLL
    for (int pair = 0; pair < 4; ++pair) {
      const uint32_t lifted = pick_bytes(codes.at[pair / 2], 0x64, pair % 2 == 0 ? 0x4140 : 0x4342);
      const uint32_t levels =
          multiply_add_halves(lifted, 0x3c003c00, code_bits_ == 8 ? 0xe480e480 : 0xe408e408);
      pairs.at[pair] = multiply_add_halves(levels, scales, 0);
    }
    return pairs;
  }

  int code_bits_;
  Packet<uint32_t, 2> codes_[kPieces] = {};
  uint32_t scales_[kPieces] = {};
};

}  // namespace dyno::cuda
