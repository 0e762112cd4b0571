#pragma once

#include "compute/kernels/cpu/panel_block.h"

namespace dyno::simd {

inline constexpr int kChunkColumns = 32;
inline constexpr int kChunkSteps = 8;

// Keeps the codes of a chunk in one vector for each of their `Bits` bits, so that most steps unpack
// with one shift and one mask. `Shift` and `SharedWeights` are BlockLayout's code_shift and
// shared_bit_weights.
template <class Isa, int Bits, int Shift, int SharedWeights>
class BitPlanes {
  using Words = typename Isa::Words;

  static constexpr int kLine = sizeof(Words);
  // Codes of five and six bits are split into a plane of four bits and one of the rest.
  static constexpr int kHighBits = Bits == 5 || Bits == 6 ? Bits - 4 : 0;
  static constexpr int kLowBits = Bits - kHighBits;

 public:
  // Shared bits follow the planes, in a byte for each lane.
  static constexpr int kBytes = Bits * kLine + (SharedWeights == 0 ? 0 : Isa::kLanes);

  DYNO_INLINE static Words step(const uint8_t* chunk, int index) {
    if constexpr (Bits == 3) {
      // Three vectors hold six steps whole, and the last two in their top bits.
      if (index >= 6) {
        return block::byte_bits<2>(line(chunk, index - 6), 6) |
               block::byte_bits<1>(line(chunk, 2), index, 2);
      }
    }
    Words codes = plane<kLowBits, Shift>(chunk, index);
    if constexpr (kHighBits > 0) {
      codes |= plane<kHighBits, kLowBits>(chunk + kLowBits * kLine, index);
    }
    if constexpr (SharedWeights > 0) {
      const Words shared =
          PanelBlock<Isa>::copy_byte(Words(Isa::load_bytes(chunk + Bits * kLine)), 0);
      codes |= SharedWeights == kChunkColumns
                   ? shared
                   : block::byte_bits<1>(shared, 1 + 4 * index / SharedWeights, 1);
    }
    return codes;
  }

  DYNO_INLINE static void pack(const Words* steps, uint8_t* chunk) {
    Words lines[Bits] = {};
    pack_plane<kLowBits, Shift>(steps, Bits == 3 ? 6 : kChunkSteps, lines);
    if constexpr (kHighBits > 0) {
      pack_plane<kHighBits, kLowBits>(steps, kChunkSteps, lines + kLowBits);
    }
    if constexpr (Bits == 3) {
      for (int index = 6; index < kChunkSteps; ++index) {
        lines[index - 6] |= block::byte_bits<2>(steps[index], 0, 6);
        lines[2] |= block::byte_bits<1>(steps[index], 2, index);
      }
    }
    __builtin_memcpy(chunk, lines, sizeof lines);
    if constexpr (SharedWeights > 0) {
      Words shared{};
      for (int run = 0; run < kChunkColumns / SharedWeights; ++run) {
        shared |= (steps[run * SharedWeights / 4] & 2U) << run;
      }
      Isa::store_rounded_bytes(chunk + sizeof lines, to_floats<Isa>(shared));
    }
  }

 private:
  DYNO_INLINE static Words line(const uint8_t* lines, int number) {
    return load<Words>(lines + number * kLine);
  }

  // A plane of `Width` bits has as many vectors. Step s is in vector s % Width, above the bits of
  // the steps before it. `Place` is where the plane's bits belong in a code.
  template <int Width, int Place>
  DYNO_INLINE static Words plane(const uint8_t* lines, int step) {
    return block::byte_bits<Width>(line(lines, step % Width), step / Width * Width, Place);
  }

  template <int Width, int Place>
  DYNO_INLINE static void pack_plane(const Words* steps, int count, Words* lines) {
    DYNO_UNROLL
    for (int step = 0; step < count; ++step) {
      lines[step % Width] |= block::byte_bits<Width>(steps[step], Place, step / Width * Width);
    }
  }
};

}  // namespace dyno::simd
