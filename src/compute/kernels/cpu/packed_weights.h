#pragma once

#include "compute/kernels/cpu/quantized_input.h"
#include "model/quant/block_formats.h"

// This is the layout of quantized weights in memory.
//
// A panel holds as many rows as a vector has 32-bit lanes, a row to a lane. A step is four columns
// of all those rows: one vector, which meets four input bytes that are broadcast to every lane.
// Sums therefore never cross lanes, and scales apply to a whole vector at a time.
//
// A panel is a sequence of blocks. A block has a header, then a chunk for each 32 columns. The
// header holds scales, minimums and fields, which are the small per-group scales of types such as
// the K-quants. A chunk keeps its codes in bit planes, with one vector for each bit of a code, so
// it is as small as in the file and unpacks with one shift and one mask for each plane.
namespace dyno::simd {

inline constexpr int kChunkColumns = 32;
inline constexpr int kChunkSteps = 8;

template <class Isa>
DYNO_INLINE constexpr Coding coding_for(const BlockLayout& layout) {
  const bool wide = layout.code_bits == 8 || layout.levels == Levels::kNonLinear;
  int offset = layout.code_zero;
  if (layout.levels == Levels::kFloat4) offset = 12;
  if (wide) offset = Isa::kWideOffset;
  // Sums of five-bit codes fit 16 bits only when centred. The minimum takes up the difference.
  if (Isa::kSumsIn16Bits && layout.has_minimum && layout.code_bits == 5) offset = 16;
  return {layout.weights, layout.group_weights, offset, wide, layout.has_minimum};
}

// The scale and minimum of each group of a block, ready to multiply by.
template <class Isa, int Groups, bool HasMinimum>
struct GroupScales {
  typename Isa::Floats values[HasMinimum ? 2 * Groups : Groups];
};

template <class Isa, class Format>
class PackedWeights {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;

  static constexpr BlockLayout kLayout = Format::kLayout;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kLine = sizeof(Words);
  static constexpr int kGroups = kLayout.groups();
  static constexpr int kHighBits = kLayout.code_bits == 6 ? 2 : kLayout.code_bits % 2;
  static constexpr int kLowBits = kLayout.code_bits - kHighBits;
  static constexpr int kFields = kLayout.field_bits == 0 ? 0 : kGroups * (1 + kLayout.has_minimum);
  // Sixteen six-bit fields share three words. Any other number of them takes a byte each.
  static constexpr int kFieldBits =
      kLayout.field_bits == 6 && kFields != 16 ? 8 : kLayout.field_bits;
  static constexpr int kFieldLines = kFields * kFieldBits / 32;
  static constexpr uint32_t kFieldMask = (1U << kFieldBits) - 1;
  static constexpr int kScaleBytes =
      kLayout.float_fields ? 0
                           : kLanes * (kLayout.exponent_scale ? 1 : 2 * (1 + kLayout.has_minimum));

 public:
  static constexpr Coding kCoding = coding_for<Isa>(kLayout);
  static constexpr bool kFromMemory = true;
  static constexpr int kHeaderBytes = kScaleBytes + kFieldLines * kLine;
  static constexpr int kChunkBytes = kLayout.code_bits * kLine;
  static constexpr int kBlockBytes = kHeaderBytes + kLayout.weights / kChunkColumns * kChunkBytes;

  using Scales = GroupScales<Isa, kGroups, kLayout.has_minimum>;

  // Decodes the block's scales into `decoded`, and returns that pointer.
  DYNO_INLINE static const Scales* scales(const uint8_t* block, Scales* decoded) {
    Floats scale;
    if constexpr (kLayout.float_fields) {
      scale = splat<Floats>(0.5F);
    } else if constexpr (kLayout.exponent_scale) {
      scale = Floats(Words(Isa::load_bytes(block)) << 24 >> 1);
    } else {
      scale = Isa::load_halves(block);
    }
    Floats minimum{};
    if constexpr (kLayout.has_minimum) minimum = Isa::load_halves(block + 2 * kLanes);
    DYNO_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      Floats& group_scale = decoded->values[group];
      group_scale = kFields == 0 ? scale : scale * field(block, group);
      if constexpr (kLayout.has_minimum) {
        Floats& group_minimum = decoded->values[kGroups + group];
        group_minimum = kFields == 0 ? minimum : -minimum * field(block, kGroups + group);
        // The dot product sees each code minus this value.
        constexpr float kCentre = kLayout.code_bits == 8 ? 128 : kCoding.offset;
        if constexpr (kCentre != 0) group_minimum += group_scale * kCentre;
      }
    }
    return decoded;
  }

  // Returns field 4 * `word` and the next three, in one byte each.
  DYNO_INLINE static Words four_fields(const uint8_t* block, int word) {
    return unmasked_fields(block, word) & kFieldMask * kEveryByte;
  }

  // Returns one step's levels plus kCoding.offset, in one byte each.
  DYNO_INLINE static Words step(const uint8_t* chunk, int index) {
    Words codes = plane<kLowBits, 0>(chunk, index);
    if constexpr (kHighBits > 0) {
      codes |= plane<kHighBits, kLowBits>(chunk + kLowBits * kLine, index);
    }
    if constexpr (kLayout.levels != Levels::kLinear) codes = Isa::look_up(kTable.bytes, codes);
    return codes;
  }

  // Rows that are missing from the last panel repeat its last row. Their results are discarded.
  static void pack_panel(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    const int blocks = columns / kLayout.weights;
    for (int block = 0; block < blocks; ++block, packed += kBlockBytes) {
      alignas(64) uint8_t codes[kLanes][kLayout.weights];
      alignas(64) uint8_t fields[kLanes][32];
      for (int lane = 0; lane < kLanes; ++lane) {
        const uint8_t* source =
            stored + (int64_t{smaller(lane, rows - 1)} * blocks + block) * kLayout.bytes;
        Format::unpack(source, codes[lane], fields[lane]);
        pack_scales(source + kLayout.scale_offset, lane, packed);
      }
      if constexpr (kFields > 0) pack_fields(fields[0], packed + kScaleBytes);
      for (int chunk = 0; chunk < kLayout.weights / kChunkColumns; ++chunk) {
        pack_chunk(codes[0] + chunk * kChunkColumns, packed + kHeaderBytes + chunk * kChunkBytes);
      }
    }
  }

 private:
  struct Table {
    uint8_t bytes[16];
  };
  static constexpr Table kTable = [] {
    Table table{};
    for (int code = 0; code < 16; ++code) {
      table.bytes[code] = static_cast<uint8_t>(kLayout.level(code) + kCoding.offset);
    }
    return table;
  }();

  static constexpr uint32_t kEveryByte = 0x01010101U;

  // A plane of `Bits` bits has as many vectors. Step s is in vector s % Bits, above the bits of
  // the steps before it. `Place` is where the plane's bits belong in a code.
  template <int Bits, int Place>
  DYNO_INLINE static Words plane(const uint8_t* lines, int step) {
    const auto line = load<Words>(lines + step % Bits * kLine);
    const int shift = step / Bits * Bits - Place;
    return (shift >= 0 ? line >> shift : line << -shift) &
           (((1U << Bits) - 1) << Place) * kEveryByte;
  }

  template <int Bits, int Place>
  DYNO_INLINE static void pack_plane(const Words* steps, uint8_t* lines) {
    Words packed[Bits] = {};
    DYNO_UNROLL
    for (int step = 0; step < kChunkSteps; ++step) {
      packed[step % Bits] |= (steps[step] >> Place & ((1U << Bits) - 1) * kEveryByte)
                             << (step / Bits * Bits);
    }
    __builtin_memcpy(lines, packed, sizeof packed);
  }

  // Turns `Count` words of each row, `Stride` bytes apart, into `Count` vectors.
  template <int Count, int Stride>
  DYNO_INLINE static void transpose(const uint8_t* rows, Words* vectors) {
    auto* target = reinterpret_cast<uint8_t*>(vectors);
    for (int lane = 0; lane < kLanes; ++lane) {
      DYNO_UNROLL
      for (int word = 0; word < Count; ++word) {
        store(target + word * kLine + 4 * lane, load<uint32_t>(rows + lane * Stride + 4 * word));
      }
    }
  }

  DYNO_INLINE static void pack_chunk(const uint8_t* codes, uint8_t* chunk) {
    Words steps[kChunkSteps];
    transpose<kChunkSteps, kLayout.weights>(codes, steps);
    if constexpr (kLayout.code_bits == 8 && kCoding.offset == 0) {
      for (Words& step : steps) step ^= 0x80 * kEveryByte;
    }
    pack_plane<kLowBits, 0>(steps, chunk);
    if constexpr (kHighBits > 0) pack_plane<kHighBits, kLowBits>(steps, chunk + kLowBits * kLine);
  }

  DYNO_INLINE static void pack_scales(const uint8_t* source, int lane, uint8_t* header) {
    if constexpr (kLayout.exponent_scale) {
      // The scale becomes a float's exponent field. The two smallest, below 2^-126, become zero.
      header[lane] = source[0] == 0 ? 0 : source[0] - 1;
    } else if constexpr (!kLayout.float_fields) {
      store(header + 2 * lane, load<uint16_t>(source));
      if (kLayout.has_minimum) store(header + 2 * (kLanes + lane), load<uint16_t>(source + 2));
    }
  }

  DYNO_INLINE static void pack_fields(const uint8_t* fields, uint8_t* lines) {
    Words words[kFields / 4];
    transpose<kFields / 4, 32>(fields, words);
    for (int line = 0; line < kFieldLines; ++line) {
      Words packed = words[line];
      if constexpr (kFieldBits == 4) packed |= words[kFieldLines + line] << 4;
      if constexpr (kFieldBits == 6) packed |= (words[3] >> (2 * line) & 3 * kEveryByte) << 6;
      store(lines + line * kLine, packed);
    }
  }

  DYNO_INLINE static Words unmasked_fields(const uint8_t* block, int word) {
    const auto line = [&](int number) { return load<Words>(block + kScaleBytes + number * kLine); };
    if (word < kFieldLines) return line(word);
    if (kFieldBits == 4) return line(word - kFieldLines) >> 4;
    return (line(0) >> 6 & 0x03 * kEveryByte) | (line(1) >> 4 & 0x0c * kEveryByte) |
           (line(2) >> 2 & 0x30 * kEveryByte);
  }

  DYNO_INLINE static Floats field(const uint8_t* block, int index) {
    const Words bits = unmasked_fields(block, index / 4) >> (index % 4 * 8) & kFieldMask;
    if constexpr (kLayout.float_fields) {
      // E4M3 subnormals are computed separately, because subnormal floats would be slow.
      return typename Isa::Integers(bits) < 8 ? to_floats<Isa>(bits) * 0x1p-9F
                                              : Floats((bits << 20) + (120U << 23));
    }
    return to_floats<Isa>(bits - kLayout.field_zero);
  }
};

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
};

}  // namespace dyno::simd
