#pragma once

#include "compute/kernels/cpu/bit_planes.h"
#include "compute/kernels/cpu/panel_block.h"
#include "compute/kernels/cpu/quantized_input.h"

// This is the layout of quantized weights in memory.
//
// A panel holds as many rows as a vector has 32-bit lanes, a row to a lane. A step is four columns
// of all those rows: one vector, which meets four input bytes that are broadcast to every lane.
// Sums therefore never cross lanes, and scales apply to a whole vector at a time.
//
// A panel is a sequence of blocks. A block has a header, then a chunk for each 32 columns. The
// header holds scales, minimums and fields, which are the small per-group scales of types such as
// the K-quants. A chunk keeps its codes in bit planes, with one vector for each bit of a code, so
// it is as small as in the file, unless the file holds indices into a codebook.
namespace dyno::simd {

template <class Isa>
DYNO_INLINE constexpr Coding coding_for(const BlockLayout& layout) {
  int peak = 0;
  for (int code = 0; layout.levels != Levels::kLinear && code < 16; ++code) {
    peak = larger(peak, larger(layout.level(code), -layout.level(code)));
  }
  const bool wide = layout.code_bits == 8 || peak > 63;
  int offset = layout.levels == Levels::kLinear ? layout.code_zero : peak;
  if (wide) offset = Isa::kWideOffset;
  // Sums of five-bit codes fit 16 bits only when centred. The minimum takes up the difference.
  if (Isa::kSumsIn16Bits && layout.has_minimum && layout.code_bits == 5) offset = 16;
  Coding coding{layout.weights,     layout.group_weights, offset, wide,
                layout.has_minimum, Guard::kNone,         0};
  if (!Isa::kSumsIn16Bits) return coding;
  if (layout.code_bits == 8) {
    coding.guard = Guard::kFlippedWeights;
  } else if (wide) {
    // This guard is faster, and may round the activations a little more, which four-bit weights
    // hide.
    coding.guard = Guard::kPairLimit;
    coding.offset = -layout.level(0);
    coding.limit = INT16_MAX / (layout.level(15) + coding.offset);
  } else if (peak * 127 * layout.group_weights / 2 > INT16_MAX) {
    coding.guard = Guard::kGroupLimit;
    coding.limit = INT16_MAX / peak;
  }
  return coding;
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
  using Planes = BitPlanes<Isa, kLayout.code_bits, kLayout.code_shift, kLayout.shared_bit_weights>;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kLine = sizeof(Words);
  static constexpr int kGroups = kLayout.groups();
  static constexpr int kFields = kLayout.fields();
  static constexpr int kFieldBits = kLayout.repacked_field_bits();
  static constexpr int kFieldLines = kFields * kFieldBits / 32;
  static constexpr uint32_t kFieldMask = (1U << kFieldBits) - 1;
  static constexpr int kScaleBytes = kLanes * kLayout.repacked_scale_bytes();
  static constexpr uint32_t kEveryByte = block::kEveryByte;

 public:
  static constexpr Coding kCoding = coding_for<Isa>(kLayout);
  static constexpr bool kFromMemory = true;
  static constexpr int kHeaderBytes = kScaleBytes + kFieldLines * kLine;
  static constexpr int kChunkBytes = Planes::kBytes;
  static constexpr int kBlockBytes = kHeaderBytes + kLayout.weights / kChunkColumns * kChunkBytes;
  static_assert(kBlockBytes == kLanes * kLayout.repacked_bytes());

  using Scales = GroupScales<Isa, kGroups, kLayout.has_minimum>;

  // Returns the scale that all groups of a block share.
  DYNO_INLINE static Floats block_scale(const uint8_t* block) {
    if constexpr (kLayout.scale == ScaleKind::kInFields) {
      return splat<Floats>(kLayout.scale_factor);
    } else if constexpr (kLayout.scale == ScaleKind::kExponent) {
      return Floats(Words(Isa::load_bytes(block)) << 24 >> 1);
    } else {
      return Isa::load_halves(block) * kLayout.scale_factor;
    }
  }

  // Decodes the block's scales into `decoded`, and returns that pointer.
  DYNO_INLINE static const Scales* scales(const uint8_t* block, Scales* decoded) {
    const Floats scale = block_scale(block);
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

  // Returns field 4 * `word` and the next three, in one byte each, with field_zero still in them.
  DYNO_INLINE static Words four_fields(const uint8_t* block, int word) {
    const Words fields = unmasked_fields(block, word) & kFieldMask * kEveryByte;
    return kLayout.odd_fields ? fields + fields + kEveryByte : fields;
  }

  // Returns one step's levels plus kCoding.offset, in one byte each.
  DYNO_INLINE static Words step(const uint8_t* chunk, int index) {
    return offset_levels(Planes::step(chunk, index));
  }

  // Unpacks a GGUF block of each row. It writes their header, and passes each step to `emit` in the
  // form that offset_levels() takes.
  template <class Block, class Emit>
  DYNO_INLINE static void unpack(const Block& block, uint8_t* header, Emit emit) {
    Words fields[8];
    Format::unpack(block, fields, [&](int step, Words codes) {
      emit(step, kLayout.code_bits == 8 && kCoding.offset == 0 ? codes ^ 0x80 * kEveryByte : codes);
    });
    if constexpr (kScaleBytes > 0) pack_scales(block::scale_word<Format>(block), header);
    if constexpr (kFields > 0) pack_fields(fields, header + kScaleBytes);
  }

  DYNO_INLINE static Words offset_levels(Words codes) {
    if constexpr (kLayout.levels != Levels::kLinear) return Isa::look_up(kTable.bytes, codes);
    return codes;
  }

  static void pack_panel(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    const int blocks = columns / kLayout.weights;
    for_each_block<Isa, kLayout.bytes>(
        {stored, int64_t{blocks} * kLayout.bytes}, rows, blocks, [&](StoredRows stored_block) {
          Words steps[kLayout.weights / 4];
          unpack(PanelBlock<Isa>(stored_block), packed,
                 [&](int step, Words codes) { steps[step] = codes; });
          block::rolled<kLayout.weights / kChunkColumns>([&](int chunk) {
            Planes::pack(steps + chunk * kChunkSteps, packed + kHeaderBytes + chunk * kChunkBytes);
          });
          packed += kBlockBytes;
        });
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

  DYNO_INLINE static void pack_scales(Words scales, uint8_t* header) {
    if constexpr (kLayout.scale == ScaleKind::kExponent) {
      // The scale becomes a float's exponent field. The two smallest, below 2^-126, become zero.
      const Words exponent = larger(scales & 0xffU, splat<Words>(1U)) - 1U;
      Isa::store_rounded_bytes(header,
                               to_floats<Isa>(typename Isa::Integers(exponent << 24) >> 24));
    } else {
      store(header, __builtin_convertvector(scales, typename Isa::Shorts));
      if constexpr (kLayout.has_minimum) {
        store(header + 2 * kLanes, __builtin_convertvector(scales >> 16, typename Isa::Shorts));
      }
    }
  }

  DYNO_INLINE static void pack_fields(const Words* words, uint8_t* lines) {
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
    if constexpr (kLayout.scale == ScaleKind::kInFields) {
      // E4M3 subnormals are computed separately, because subnormal floats would be slow.
      return typename Isa::Integers(bits) < 8 ? to_floats<Isa>(bits) * 0x1p-9F
                                              : Floats((bits << 20) + (120U << 23));
    }
    return to_floats<Isa>(kLayout.odd_fields ? bits + bits + 1U : bits - kLayout.field_zero);
  }
};

}  // namespace dyno::simd
