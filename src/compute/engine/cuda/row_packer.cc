#include "compute/engine/cuda/row_packer.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>

#include "base/arithmetic.h"
#include "base/error.h"

namespace dyno::cuda {
namespace {

constexpr int kSectorBytes = 32;  // A GPU's caches fetch at least this many bytes at a time.
// Rows of floats are padded to this, for 16-byte loads and for the tensor cores.
constexpr int kFloatColumnStep = 8;

std::optional<Encoding> encoding_of_floats(TensorType type) {
  if (type == TensorType::kF32) return Encoding{Codes::kFloat32};
  if (type == TensorType::kF16) return Encoding{Codes::kFloat16};
  if (type == TensorType::kBF16) return Encoding{Codes::kBfloat16};
  if (type == TensorType::kMXFP8) return Encoding{Codes::kFloat8, Scales::kExponent};
  return std::nullopt;
}

Scales scales_of(const BlockLayout& block) {
  if (block.scale == ScaleKind::kExponent) return Scales::kExponent;
  if (block.scale == ScaleKind::kInFields) return Scales::kFloat8Pair;
  if (block.field_bits == 0) return block.has_minimum ? Scales::kHalfAndMinimum : Scales::kHalf;
  return block.has_minimum ? Scales::kBytesAndMinimum : Scales::kBytePair;
}

std::optional<Encoding> encoding_of_blocks(const BlockLayout& block) {
  if (block.levels == Levels::kNonLinear || block.code_bits < 4) return std::nullopt;
  if (block.levels == Levels::kFloat4) return Encoding{Codes::kFloat4, scales_of(block)};
  constexpr Codes kByBits[] = {Codes::kBits4, Codes::kBits5, Codes::kBits6, {}, Codes::kBits8};
  return Encoding{kByBits[block.code_bits - 4], scales_of(block)};
}

RowLayout lay_out_row(Encoding encoding, const BlockLayout& block, int columns) {
  RowLayout layout{.units = round_up(columns, kFloatColumnStep) / encoding.unit_weights()};
  if (encoding.is_plain()) {
    layout.bytes = 16 * layout.units;
    return layout;
  }
  const auto add_plane = [&](int bytes) { return layout.bytes += round_up(bytes, kSectorBytes); };
  layout.header_shift = std::countr_zero(static_cast<unsigned>(block.weights / 32));
  layout.headers_offset = add_plane(columns / 32 * encoding.field_bytes());
  layout.high_offset = add_plane(encoding.has_header() ? columns / block.weights * 4 : 0);
  layout.codes_offset = add_plane(layout.units * 4 * encoding.high_words());
  const bool has_bytes = encoding.codes == Codes::kBits8;  // 8-bit codes are stored minus 128.
  add_plane(layout.units * (has_bytes ? 32 : 16));
  layout.code_zero = static_cast<float>(block.code_zero - (has_bytes ? 128 : 0));
  return layout;
}

}  // namespace

RowPacker::RowPacker(const Tensor& tensor) : columns_(static_cast<int>(tensor.shape[0])) {
  std::optional<Encoding> encoding = encoding_of_floats(tensor.type);
  visit_block_format(tensor.type, [&]<class Format>(Format) {
    block_ = Format::kLayout;
    unpack_ = block::unpack_to_bytes<Format>;
    encoding = encoding_of_blocks(block_);
  });
  if (!encoding || std::count(std::begin(kEncodings), std::end(kEncodings), *encoding) == 0) {
    throw Unavailable(
        "the cuda runtime has no kernel for {} weights, which {} has. Use --backend llama.",
        type_name(tensor.type), tensor.name);
  }
  encoding_ = *encoding;
  stored_row_bytes_ = stored_bytes(tensor.type, columns_);
  layout_ = lay_out_row(encoding_, block_, columns_);
}

void RowPacker::pack(const uint8_t* stored, uint8_t* row) const {
  if (encoding_.is_plain()) {
    std::memcpy(row, stored, static_cast<size_t>(stored_row_bytes_));
  } else if (encoding_.codes == Codes::kFloat8) {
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
  const uint8_t* scale = block + block_.scale_offset;
  if (encoding_.has_header()) {
    std::memcpy(row + layout_.headers_offset + 4 * (first_unit >> layout_.header_shift), scale,
                block_.has_minimum ? 4 : 2);
  }
  for (int index = 0; index < block_.weights / 32; ++index) {
    pack_codes(codes + 32 * index, first_unit + index, row);
    uint8_t* field = row + (first_unit + index) * encoding_.field_bytes();
    if (encoding_.scales == Scales::kBytesAndMinimum) {
      field[0] = fields[index];
      field[1] = fields[block_.groups() + index];
    } else {
      std::copy_n(encoding_.has_two_scales() ? fields + 2 * index : scale, encoding_.field_bytes(),
                  field);
    }
  }
}

// This is the inverse of Unit::four_codes, and packs four codes at a time.
void RowPacker::pack_codes(const uint8_t* codes, int unit, uint8_t* row) const {
  uint8_t* target = row + layout_.codes_offset + 16 * unit;
  if (encoding_.codes == Codes::kFloat4) {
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
  uint32_t low[4] = {};
  uint32_t high[2] = {};
  for (int index = 0; index < 8; ++index) {
    low[index % 4] |= (words[index] & 0x0f0f0f0f) << (index / 4 * 4);
    high[index * high_words / 8] |= (words[index] >> 4 & 0x03030303) << (index * high_words % 8);
  }
  std::memcpy(target, low, sizeof low);
  std::memcpy(row + layout_.high_offset + 4 * high_words * unit, high,
              sizeof(uint32_t) * high_words);
}

}  // namespace dyno::cuda
