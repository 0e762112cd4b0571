#pragma once

#include "compute/kernels/cpu/float_values.h"
#include "model/quant/small_block_formats.h"

namespace dyno::simd {

// Packs and reads MXFP8 weights. A block of a panel has a scale byte for each lane, then 16 bits
// for each lane and pair of columns. An E4M3 number is 256 times the F16 number that has the same
// sign and, from bit 13 down, the same other bits. The first column is stored in exactly those
// bits, and the second in the rest, so the hardware's F16 conversion does most of the work,
// subnormals included.
template <class Isa>
struct Float8Weights {
  using Floats = typename Isa::Floats;
  using Shorts = typename Isa::Shorts;

  static constexpr bool kFromMemory = true;
  static constexpr int kBlockColumns = block::MXFP8::kWeights;
  static constexpr int kStoredBlockBytes = block::MXFP8::kBytes;
  static constexpr int kBlockBytes = kStoredBlockBytes * Isa::kLanes;

  DYNO_INLINE static Floats at(const uint8_t* block, int column) {
    const auto pair = load<Shorts>(block + Isa::kLanes + (column >> 1) * sizeof(Shorts));
    const Shorts halves =
        (column & 1) == 0 ? pair & 0xbf80 : (pair << 1 & 0x8000) | (pair << 7 & 0x3f80);
    return Isa::load_halves(&halves) *
           Floats(typename Isa::Words(Isa::load_bytes(block)) << 24 >> 1);
  }

  // Returns a vector of one row's weights, from `column` on, out of the layout that they are stored
  // in.
  DYNO_INLINE static Floats from_row(const uint8_t* row, int64_t column) {
    const uint8_t* block = row + column / kBlockColumns * kStoredBlockBytes;
    return FloatValues<Isa, TensorType::kF8_E4M3>::load_vector(block + 1 + column % kBlockColumns) *
           Floats(splat<typename Isa::Words>(uint32_t{block[0]} << 23));
  }

  static void pack_panel(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    const int blocks = columns / kBlockColumns;
    for (int block = 0; block < blocks; ++block, packed += kBlockBytes) {
      for (int lane = 0; lane < Isa::kLanes; ++lane) {
        const uint8_t* source =
            stored + (int64_t{smaller(lane, rows - 1)} * blocks + block) * kStoredBlockBytes;
        // The scale becomes a float's exponent field, including the factor of 256. Scales above
        // 2^119 are clamped.
        packed[lane] = static_cast<uint8_t>(smaller(source[0] + 8, 254));
        for (int pair = 0; pair < kBlockColumns / 2; ++pair) {
          const int first = source[1 + 2 * pair];
          const int second = source[2 + 2 * pair];
          store(packed + Isa::kLanes + pair * sizeof(Shorts) + 2 * lane,
                static_cast<uint16_t>((first & 0x80) << 8 | (first & 0x7f) << 7 |
                                      (second & 0x80) << 7 | (second & 0x7f)));
        }
      }
    }
  }
};

}  // namespace dyno::simd
