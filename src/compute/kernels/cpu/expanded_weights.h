#pragma once

#include "compute/kernels/cpu/packed_weights.h"

namespace dyno::simd {

// Weights unpacked to one byte each, with float scales. A GEMM expands a few panels into this form
// once, and reuses them for all tokens. Types with the same Coding share this form, and so share
// one compiled kernel.
template <class Isa, Coding TheCoding>
struct ExpandedWeights {
  using Words = typename Isa::Words;
  using Scales = GroupScales<Isa, TheCoding.block / TheCoding.group, TheCoding.has_minimum>;

  static constexpr Coding kCoding = TheCoding;
  static constexpr bool kFromMemory = false;
  static constexpr int kHeaderBytes = sizeof(Scales);
  static constexpr int kChunkBytes = kChunkSteps * sizeof(Words);
  static constexpr int kBlockBytes = kHeaderBytes + kCoding.block / kChunkColumns * kChunkBytes;

  DYNO_INLINE static const Scales* scales(const uint8_t* block, Scales* /*decoded*/) {
    return reinterpret_cast<const Scales*>(block);
  }

  DYNO_INLINE static Words step(const uint8_t* chunk, int index) {
    return load<Words>(chunk + index * sizeof(Words));
  }

  template <class Packed>
  static void expand(const uint8_t* packed, int blocks, uint8_t* expanded) {
    for (int block = 0; block < blocks; ++block) {
      prefetch_ahead<Packed::kHeaderBytes>(packed);
      Packed::scales(packed, reinterpret_cast<Scales*>(expanded));
      packed += Packed::kHeaderBytes;
      expanded += kHeaderBytes;
      for (int chunk = 0; chunk < kCoding.block / kChunkColumns; ++chunk) {
        prefetch_ahead<Packed::kChunkBytes>(packed);
        DYNO_UNROLL
        for (int index = 0; index < kChunkSteps; ++index) {
          store(expanded + index * sizeof(Words), Packed::step(packed, index));
        }
        packed += Packed::kChunkBytes;
        expanded += kChunkBytes;
      }
    }
  }

  // Expands `blocks` GGUF blocks of a panel's rows where they lie, and prefetches as many bytes
  // from `upcoming` on.
  template <class Format>
  [[gnu::noinline, gnu::flatten]] static void expand_stored(StoredRows first, int rows, int blocks,
                                                            uint8_t* expanded,
                                                            const uint8_t* upcoming) {
    using Packed = PackedWeights<Isa, Format>;
    constexpr int kStoredBytes = Format::kLayout.bytes;
    for_each_block<Isa, kStoredBytes>(first, rows, blocks, [&](StoredRows block) {
      alignas(Words) uint8_t header[Packed::kHeaderBytes];
      auto* steps = reinterpret_cast<Words*>(expanded + kHeaderBytes);
      Packed::unpack(PanelBlock<Isa>(block), header, [&](int step, Words codes) {
        prefetch_at_step<Isa, Format>(upcoming, step);
        steps[step] = Packed::offset_levels(codes);
      });
      Packed::scales(header, reinterpret_cast<Scales*>(expanded));
      expanded += kBlockBytes;
      upcoming += Isa::kLanes * kStoredBytes;
    });
  }
};

}  // namespace dyno::simd
