#include "model/synthetic/random_weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <span>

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

template <class Value>
double mean_over_bits(int bits, Value value) {
  double sum = 0;
  for (int pattern = 0; pattern < 1 << bits; ++pattern) sum += value(pattern);
  return sum / (1 << bits);
}

void fill_blocks(const BlockLayout& layout, int64_t blocks, float deviation, Random& random,
                 uint8_t* stored) {
  const double level_mean =
      mean_over_bits(layout.code_bits, [&](int code) { return layout.level(code); });
  const double level_power =
      mean_over_bits(layout.code_bits, [&](int code) { return std::pow(layout.level(code), 2); });
  const auto field = [&](int bits) {
    return layout.field_bits == 0 ? 1 : bits - layout.field_zero;
  };
  const double field_mean = mean_over_bits(layout.field_bits, field);
  const double field_power =
      mean_over_bits(layout.field_bits, [&](int bits) { return std::pow(field(bits), 2); });
  // A minimum of level_mean times the scale centres the weights.
  const double centring = layout.has_minimum ? level_mean : 0;
  const double power =
      field_power * (level_power + centring * centring) - 2 * std::pow(field_mean * centring, 2);
  const double scale = deviation / std::sqrt(power);
  const double minimum = scale * (layout.field_bits == 0 ? -centring : centring);
  const uint32_t header = float_to_half(static_cast<float>(scale)) |
                          uint32_t{float_to_half(static_cast<float>(minimum))} << 16;
  const auto exponent = static_cast<uint8_t>(128 + std::floor(std::log2(scale)));

  fill_random_bytes(blocks * layout.bytes, random, stored);
  for (int64_t block = 0; block < blocks; ++block) {
    uint8_t* target = stored + block * layout.bytes + layout.scale_offset;
    if (layout.exponent_scale) {
      target[0] = exponent + (target[0] & 1);
      continue;
    }
    // Scales differ a little, and in sign, which cancels the mean of lopsided levels.
    const uint32_t varied = header ^ (target[0] & 0x7fU) ^ ((target[1] & 1U) * 0x80008000U);
    std::memcpy(target, &varied, layout.has_minimum ? 4 : 2);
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
  if (type == TensorType::kNVFP4) {
    constexpr double kTypicalE2m1 = 2.93;  // This is the root mean square of all E2M1 values.
    // E4M3 counts in steps of 2^-9 up to its 16th pattern, and then doubles every 8.
    const double steps = std::max(1.0, 512 * deviation / kTypicalE2m1);
    return fill_with_byte_scales(type, count, 4, steps < 16 ? steps : 8 * (std::log2(steps) - 2),
                                 random, stored);
  }
  if (visit_block_format(type, [&]<class Format>(Format) {
        fill_blocks(Format::kLayout, count / Format::kLayout.weights, deviation, random, stored);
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
