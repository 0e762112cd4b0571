#include "model/quant/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "model/quant/block_formats.h"
#include "model/quant/half.h"

namespace dyno {
namespace {

uint16_t load_bits(const uint8_t* stored) {
  uint16_t bits = 0;
  std::memcpy(&bits, stored, sizeof bits);
  return bits;
}

void store_bits(uint16_t bits, uint8_t* stored) {
  std::memcpy(stored, &bits, sizeof bits);
}

// The pattern for NaN is read as a number, 480.
float e4m3_to_float(uint8_t bits) {
  const int exponent = bits >> 3 & 15;
  const auto magnitude =
      static_cast<float>(exponent == 0 ? bits & 7 : (8 + (bits & 7)) << (exponent - 1));
  return ((bits & 0x80) != 0 ? -magnitude : magnitude) * 0x1p-9F;
}

void dequantize_mxfp8(const uint8_t* stored, std::span<float> values) {
  for (size_t index = 0; index < values.size(); ++index) {
    const uint8_t* source = stored + index / block::MXFP8::kWeights * block::MXFP8::kBytes;
    values[index] =
        std::ldexp(e4m3_to_float(source[1 + index % block::MXFP8::kWeights]), source[0] - 127);
  }
}

template <class Format>
void dequantize_block(const uint8_t* stored, float* values) {
  constexpr BlockLayout kLayout = Format::kLayout;
  std::array<uint8_t, kLayout.weights> codes{};
  std::array<uint8_t, 32> fields{};
  block::unpack_to_bytes<Format>(stored, codes.data(), fields.data());
  const uint32_t header = block::scale_word<Format>(block::ScalarBlock{stored});
  const float scale = kLayout.scale == ScaleKind::kExponent
                          ? std::ldexp(1.0F, static_cast<int>(header & 0xff) - 128)
                          : half_to_float(header & 0xffff);
  const float minimum = kLayout.has_minimum ? half_to_float(header >> 16) : 0;
  for (int index = 0; index < kLayout.weights; ++index) {
    const float level = static_cast<float>(kLayout.level(codes[index])) * kLayout.scale_factor;
    const int group = index / kLayout.group_weights;
    if constexpr (kLayout.scale == ScaleKind::kInFields) {
      values[index] = e4m3_to_float(fields[group]) * level;
    } else if constexpr (kLayout.field_bits == 0) {
      values[index] = scale * level + minimum;
    } else {
      values[index] = scale * static_cast<float>(kLayout.field(fields[group])) * level -
                      minimum * static_cast<float>(fields[kLayout.groups() + group]);
    }
  }
}

void quantize_q8_0_block(const float* values, uint8_t* stored) {
  float largest = 0;
  for (int index = 0; index < 32; ++index) largest = std::max(largest, std::fabs(values[index]));
  store_bits(float_to_half(largest / 127), stored);
  const float inverse = largest > 0 ? 127 / largest : 0;
  for (int index = 0; index < 32; ++index) {
    stored[2 + index] = static_cast<uint8_t>(std::lrint(values[index] * inverse));
  }
}

// The value of the largest magnitude becomes level -8, as in ggml.
void quantize_q4_0_block(const float* values, uint8_t* stored) {
  const float extreme = *std::max_element(values, values + 32, [](float left, float right) {
    return std::fabs(left) < std::fabs(right);
  });
  const float scale = extreme / -8;
  store_bits(float_to_half(scale), stored);
  const float inverse = std::fabs(scale) > 1e-30F ? 1 / scale : 0;
  const auto code = [&](int index) {
    return std::min(15, static_cast<int>(values[index] * inverse + 8.5F));
  };
  for (int index = 0; index < 16; ++index) {
    stored[2 + index] = static_cast<uint8_t>(code(index) | code(index + 16) << 4);
  }
}

}  // namespace

void dequantize(TensorType type, const uint8_t* stored, std::span<float> values) {
  if (type == TensorType::kF32) {
    std::memcpy(values.data(), stored, values.size_bytes());
  } else if (type == TensorType::kF16 || type == TensorType::kBF16) {
    const auto convert = type == TensorType::kF16 ? half_to_float : bfloat_to_float;
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = convert(load_bits(stored + 2 * index));
    }
  } else if (type == TensorType::kF8_E4M3) {
    std::transform(stored, stored + values.size(), values.begin(), e4m3_to_float);
  } else if (type == TensorType::kMXFP8) {
    dequantize_mxfp8(stored, values);
  } else if (!visit_block_format(type, [&]<class Format>(Format) {
               for (size_t index = 0; index < values.size(); index += Format::kLayout.weights) {
                 dequantize_block<Format>(stored, &values[index]);
                 stored += Format::kLayout.bytes;
               }
             })) {
    throw Unavailable("{} weights are not supported", type_name(type));
  }
}

void quantize(TensorType type, std::span<const float> values, uint8_t* stored) {
  if (type == TensorType::kF32) {
    std::memcpy(stored, values.data(), values.size_bytes());
  } else if (type == TensorType::kF16 || type == TensorType::kBF16) {
    const auto convert = type == TensorType::kF16 ? float_to_half : float_to_bfloat;
    for (size_t index = 0; index < values.size(); ++index) {
      store_bits(convert(values[index]), stored + 2 * index);
    }
  } else if (type == TensorType::kQ8_0 || type == TensorType::kQ4_0) {
    const auto convert = type == TensorType::kQ8_0 ? quantize_q8_0_block : quantize_q4_0_block;
    const int64_t block_bytes = stored_bytes(type, 32);
    for (size_t block = 0; block < values.size() / 32; ++block) {
      convert(&values[32 * block], stored + block_bytes * block);
    }
  } else {
    throw Error("there is no quantizer for {}", type_name(type));
  }
}

}  // namespace dyno
