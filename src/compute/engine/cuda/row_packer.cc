#include "compute/engine/cuda/row_packer.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"
#include "base/error.h"

namespace dyno::cuda {
namespace {

constexpr int kSectorBytes = 32;  // A GPU's caches fetch at least this many bytes at a time.
// Rows of floats are padded to this, for 16-byte loads and for the tensor cores.
constexpr int kFloatColumnStep = 8;

Scales scales_of(const BlockLayout& block) {
  if (block.scale == ScaleKind::kExponent) return Scales::kExponent;
  if (block.scale == ScaleKind::kInFields) return Scales::kFloat8Pair;
  if (block.field_bits == 0) {
    // A scale that serves several units goes into a header, with a minimum of zero.
    return block.has_minimum || block.weights > 32 ? Scales::kHalfAndMinimum : Scales::kHalf;
  }
  const bool has_pairs = block.group_weights == 16;
  if (block.has_minimum) return has_pairs ? Scales::kNibblesAndMinimum : Scales::kBytesAndMinimum;
  if (!block.odd_fields) return has_pairs ? Scales::kBytePair : Scales::kByte;
  if (block.type == TensorType::kIQ2_XXS || block.type == TensorType::kIQ3_XXS) {
    return Scales::kOddNibbleInSigns;
  }
  return block.type == TensorType::kIQ3_S ? Scales::kOddNibble : Scales::kOddNibblePair;
}

Codes codes_of(const BlockLayout& block) {
  if (block.odd_fields) {
    if (block.levels == Levels::kLinear) return Codes::kShiftedGrid8;
    return block.code_bits == 4 ? Codes::kGrid4 : Codes::kGrid8;
  }
  if (block.levels != Levels::kLinear) return Codes::kTable4;
  using enum Codes;
  constexpr Codes kByBits[] = {kBits2, kBits3, kBits4, kBits5, kBits6, {}, kBits8};
  return kByBits[block.code_shift + block.code_bits - 2];
}

void set_levels(Encoding encoding, const BlockLayout& block, RowLayout& layout) {
  int8_t levels[16] = {};
  if (encoding.codes == Codes::kShiftedGrid8) {
    for (int index = 0; index < 6; ++index) {
      levels[index] =
          static_cast<int8_t>(block.level(index / 2 << block.code_shift | index % 2 * 2));
    }
  } else if (block.level_table != nullptr) {
    std::copy_n(block.level_table, 16, levels);
  } else {
    // 8-bit codes are stored minus 128.
    layout.code_zero = block.code_zero - (encoding.codes == Codes::kBits8 ? 128 : 0);
  }
  std::memcpy(layout.levels, levels, sizeof levels);
  layout.odd_factor = block.scale_factor;
}

RowLayout lay_out_row(Encoding encoding, const BlockLayout& block, int columns) {
  // Only F8_E4M3 and plain floats can end inside a block.
  columns = round_up(columns, encoding.is_plain() ? kFloatColumnStep : 32);
  RowLayout layout{.units = columns / encoding.unit_weights()};
  if (encoding.is_plain()) {
    layout.bytes = 16 * layout.units;
    return layout;
  }
  const auto add_plane = [&](int bytes) { return layout.bytes += round_up(bytes, kSectorBytes); };
  layout.header_shift = std::countr_zero(static_cast<unsigned>(block.weights / 32));
  layout.headers_offset = add_plane(columns / 32 * encoding.field_bytes());
  layout.high_offset = add_plane(columns / block.weights * encoding.header_bytes());
  layout.codes_offset = add_plane(layout.units * 4 * encoding.high_words());
  add_plane(layout.units * encoding.code_bytes() * (encoding.codes == Codes::kBits8 ? 2 : 1));
  set_levels(encoding, block, layout);
  return layout;
}

}  // namespace

Encoding encoding_of(TensorType type) {
  Encoding encoding{Codes::kFloat8, Scales::kExponent};
  if (type == TensorType::kF32) encoding = {Codes::kFloat32};
  if (type == TensorType::kF16) encoding = {Codes::kFloat16};
  if (type == TensorType::kBF16) encoding = {Codes::kBfloat16};
  visit_block_format(type, [&]<class Format>(Format) {
    encoding = {codes_of(Format::kLayout), scales_of(Format::kLayout)};
  });
  return encoding;
}

RowPacker::RowPacker(const Tensor& tensor)
    : type_(tensor.type),
      columns_(static_cast<int>(tensor.shape[0])),
      encoding_(encoding_of(type_)) {
  if (!is_weight_type(type_) ||
      std::count(std::begin(kEncodings), std::end(kEncodings), encoding_) == 0) {
    throw Unavailable(
        "the cuda runtime has no kernel for {} weights, which {} has. Use --backend llama.",
        type_name(type_), tensor.name);
  }
  visit_block_format(type_, [&]<class Format>(Format) {
    block_ = Format::kLayout;
    unpack_ = block::unpack_to_bytes<Format>;
    header_of_ = [](const uint8_t* stored) -> uint32_t {
      return block::scale_word<Format>(block::ScalarBlock{stored});
    };
    codebook_ = Codebook::of(block_);
  });
  stored_row_bytes_ = stored_bytes(type_, columns_);
  layout_ = lay_out_row(encoding_, block_, columns_);
}

void RowPacker::pack(const uint8_t* stored, uint8_t* row) const {
  if (encoding_.is_plain()) {
    std::memcpy(row, stored, static_cast<size_t>(stored_row_bytes_));
  } else if (type_ == TensorType::kF8_E4M3) {
    std::fill_n(row, layout_.units / 2, 127);  // This is the exponent of 1.
    std::memcpy(row + layout_.codes_offset, stored, static_cast<size_t>(columns_));
  } else if (type_ == TensorType::kMXFP8) {
    for (int index = 0; index < columns_ / 32; ++index, stored += block::MXFP8::kBytes) {
      row[index] = stored[0];
      std::memcpy(row + layout_.codes_offset + 32 * index, stored + 1, 32);
    }
  } else {
    for (int unit = 0; unit < layout_.units; unit += block_.weights / 32, stored += block_.bytes) {
      pack_block(stored, unit, row);
    }
  }
}

void RowPacker::pack_block(const uint8_t* block, int first_unit, uint8_t* row) const {
  uint8_t codes[256];
  uint8_t fields[32];
  unpack_(block, codes, fields);
  const uint32_t header = header_of_(block) & (block_.has_minimum ? ~0U : 0xffffU);
  const int header_bytes = encoding_.header_bytes();
  std::memcpy(row + layout_.headers_offset + header_bytes * (first_unit >> layout_.header_shift),
              &header, header_bytes);
  for (int index = 0; index < block_.weights / 32; ++index) {
    const int unit = first_unit + index;
    const uint32_t field = field_of(header, fields, index);
    std::memcpy(row + unit * encoding_.field_bytes(), &field, encoding_.field_bytes());
    if (codebook_ == nullptr) {
      pack_codes(codes + 32 * index, unit, row);
    } else {
      pack_indices(codes + 32 * index, field, unit, row);
    }
  }
}

// Returns the field of unit `index` of a block.
uint32_t RowPacker::field_of(uint32_t header, const uint8_t* fields, int index) const {
  if (block_.field_bits == 0) return header;
  const int first = index * 32 / block_.group_weights;
  const int second = first + 16 / block_.group_weights;
  const uint8_t* minimums = fields + block_.groups();
  switch (encoding_.scales) {
    case Scales::kFloat8Pair:
      return fields[first] | fields[second] << 8;
    case Scales::kByte:
    case Scales::kBytePair:
      return (block_.field(fields[first]) + 128) | (block_.field(fields[second]) + 128) << 8;
    case Scales::kBytesAndMinimum:
      return fields[first] | minimums[first] << 8;
    case Scales::kNibblesAndMinimum:
      return fields[first] | minimums[first] << 4 | fields[second] << 8 | minimums[second] << 12;
    default:
      return fields[first] | fields[second] << 4;
  }
}

// weight_layout.h gives the places of the indices and the signs.
void RowPacker::pack_indices(const uint8_t* codes, uint32_t nibbles, int unit, uint8_t* row) const {
  const int size = codebook_->entry_weights();
  const bool is_shifted = encoding_.codes == Codes::kShiftedGrid8;
  uint8_t* lows = row + layout_.codes_offset + 8 * unit;
  uint32_t highs = 0;
  uint32_t signs = is_shifted ? nibbles << 16 : 0;
  for (int entry = 0; entry < 32 / size; ++entry) {
    const uint32_t index = codebook_->index_of(codes + size * entry);
    lows[entry] = static_cast<uint8_t>(index);
    highs |= index >> 8 << entry * size / 4;
    if (is_shifted) signs |= (index >> 8 | codebook_->sign_of(codes[8 * entry]) << 3) << 4 * entry;
  }
  for (int weight = 0; weight < 32 && !is_shifted; ++weight) {
    const int place = size == 8 ? weight % 8 : weight % 4 * 2 + weight / 4 % 2;
    signs |= codebook_->sign_of(codes[weight]) << (4 * place + weight / 8);
  }
  if (encoding_.scales == Scales::kOddNibbleInSigns) signs ^= nibbles << 28;
  if (encoding_.field_bytes() == 2) row[2 * unit + 1] = static_cast<uint8_t>(highs);
  std::memcpy(size == 8 ? lows + 4 : row + layout_.high_offset + 4 * unit, &signs, sizeof signs);
}

// This is the inverse of Unit::four_codes, and packs four codes at a time.
void RowPacker::pack_codes(const uint8_t* codes, int unit, uint8_t* row) const {
  uint8_t* target = row + layout_.codes_offset + encoding_.code_bytes() * unit;
  if (encoding_.codes == Codes::kTable4) {
    for (int index = 0; index < 16; ++index) {
      target[index] = codes[2 * index] | codes[2 * index + 1] << 4;
    }
    return;
  }
  uint32_t words[8];
  std::memcpy(words, codes, sizeof words);
  if (encoding_.codes == Codes::kBits8) {
    for (uint32_t& word : words) word ^= 0x80808080;
    std::memcpy(target, words, 16);
    std::memcpy(target + 16 * layout_.units, words + 4, 16);
    return;
  }
  const int high_words = encoding_.high_words();
  const int low_bits = encoding_.code_bytes() / 4;
  uint32_t low[4] = {};
  uint32_t high[2] = {};
  for (int index = 0; index < 8; ++index) {
    if (low_bits == 2) {
      low[index / 4] |= (words[index] & 0x03030303) << (index % 4 * 2);
    } else {
      low[index % 4] |= (words[index] & 0x0f0f0f0f) << (index / 4 * 4);
    }
    high[index * high_words / 8] |= (words[index] >> low_bits & 0x03030303)
                                    << (index * high_words % 8);
  }
  std::memcpy(target, low, encoding_.code_bytes());
  std::memcpy(row + layout_.high_offset + 4 * high_words * unit, high,
              sizeof(uint32_t) * high_words);
}

}  // namespace dyno::cuda
