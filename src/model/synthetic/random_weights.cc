#include "model/synthetic/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>
#include <vector>

#include "base/error.h"
#include "model/quant/block_formats.h"
#include "model/quant/half.h"
#include "model/quant/quantize.h"

namespace dyno {
namespace {

void fill_random_bytes(int64_t count, Random& random, uint8_t* stored) {
  uint64_t bits = 0;
  for (; count >= 8; count -= 8, stored += 8) {
    bits = random.next();
    std::memcpy(stored, &bits, 8);
  }
  bits = random.next();
  std::memcpy(stored, &bits, static_cast<size_t>(count));
}

// Fills blocks with random codes and fields under scales close to `scale`. A minimum of the mean
// level times the scale centres the weights.
void fill_blocks(const BlockLayout& layout, int64_t blocks, double scale, Random& random,
                 uint8_t* stored) {
  const double mean_level = ((1 << layout.code_bits) - 1) / 2.0;
  const double minimum = scale * (layout.field_bits == 0 ? -mean_level : mean_level);
  const uint32_t header = float_to_half(static_cast<float>(scale)) |
                          uint32_t{float_to_half(static_cast<float>(minimum))} << 16;
  const auto exponent = static_cast<uint8_t>(128 + std::floor(std::log2(scale)));

  fill_random_bytes(blocks * layout.bytes, random, stored);
  for (int64_t block = 0; block < blocks; ++block) {
    uint8_t* target = stored + block * layout.bytes + layout.scale_offset;
    if (layout.scale == ScaleKind::kExponent) {
      target[0] = exponent + (target[0] & 1);
      continue;
    }
    // Scales differ a little, and in sign, which cancels the mean of lopsided levels.
    const uint32_t varied = header ^ (target[0] & 0x7fU) ^ ((target[1] & 1U) * 0x80008000U);
    if (layout.scale == ScaleKind::kScattered) {
      for (int nibble = 0; nibble < 4; ++nibble) {
        uint8_t& top = target[2 * nibble + 1];
        top = static_cast<uint8_t>((top & 0xfU) | (varied >> 4 * nibble << 4));
      }
    } else {
      std::memcpy(target, &varied, layout.has_minimum ? 4 : 2);
    }
  }
}

// Returns the root mean square of random weights under scales close to 1, from a sample of them.
double spread_at_unit_scale(const BlockLayout& layout) {
  constexpr int kSampleWeights = 1 << 15;
  std::vector<uint8_t> stored(static_cast<size_t>(stored_bytes(layout.type, kSampleWeights)));
  Random random(0);
  fill_blocks(layout, kSampleWeights / layout.weights, 1, random, stored.data());
  std::vector<float> values(kSampleWeights);
  dequantize(layout.type, stored.data(), values);
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                   kSampleWeights);
}

// An E4M3 number is 256 times the F16 number that has its bits, so it is rounded from that.
void fill_float8(int64_t count, float deviation, Random& random, uint8_t* stored) {
  for (int64_t index = 0; index < count; ++index) {
    const uint16_t half = float_to_half(random.symmetric() * deviation * std::sqrt(3.0F) / 256);
    stored[index] =
        static_cast<uint8_t>((half >> 8 & 0x80) | std::min(((half & 0x7fff) + 0x40) >> 7, 0x7e));
  }
}

// Writes random bits, except that the first `count` bytes of each block are scales close to
// `scale_bits`.
void fill_with_byte_scales(TensorType type, int64_t weights, int count, double scale_bits,
                           Random& random, uint8_t* stored) {
  const int64_t bytes = stored_bytes(type, weights);
  fill_random_bytes(bytes, random, stored);
  const int64_t block_bytes = find_traits(type)->block_bytes;
  for (int64_t first = 0; first < bytes; first += block_bytes) {
    for (uint8_t& scale : std::span(stored + first, static_cast<size_t>(count))) {
      scale = static_cast<uint8_t>(std::floor(scale_bits) + (scale & 1));
    }
  }
}

}  // namespace

void fill_random_weights(TensorType type, int64_t count, float deviation, Random& random,
                         uint8_t* stored) {
  if (type == TensorType::kMXFP8) {
    constexpr double kTypicalE4m3 = 107;  // This is the root mean square of all E4M3 values.
    return fill_with_byte_scales(type, count, 1, 127 + std::log2(deviation / kTypicalE4m3), random,
                                 stored);
  }
  if (type == TensorType::kF8_E4M3) return fill_float8(count, deviation, random, stored);
  if (type == TensorType::kNVFP4) {
    constexpr double kTypicalE2m1 = 2.93;  // This is the root mean square of all E2M1 values.
    // E4M3 counts in steps of 2^-9 up to its 16th pattern, and then doubles every 8.
    const double steps = std::max(1.0, 512 * deviation / kTypicalE2m1);
    return fill_with_byte_scales(type, count, 4, steps < 16 ? steps : 8 * (std::log2(steps) - 2),
                                 random, stored);
  }
  if (visit_block_format(type, [&]<class Format>(Format) {
        static const double spread = spread_at_unit_scale(Format::kLayout);
        fill_blocks(Format::kLayout, count / Format::kLayout.weights, deviation / spread, random,
                    stored);
      })) {
    return;
  }
  constexpr int64_t kBatch = 1024;
  float values[kBatch];
  for (int64_t done = 0; done < count; done += kBatch) {
    const std::span<float> batch(values, static_cast<size_t>(std::min(kBatch, count - done)));
    for (float& value : batch) value = random.symmetric() * deviation * std::sqrt(3.0F);
    quantize(type, batch, stored + stored_bytes(type, done));
  }
}

}  // namespace dyno
