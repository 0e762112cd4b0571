#pragma once

#include "base/arithmetic.h"
#include "compute/kernels/attention_kernels.h"
#include "compute/kernels/cpu/float_values.h"
#include "model/quant/half.h"

// This is the layout of one block of a KV head's cache. Keys are transposed, [dimension][position],
// and values are not, [position][dimension]. Scores and outputs are then both sums of a broadcast
// scalar times whole vectors, so attention needs no horizontal adds.
namespace dyno::simd {

inline constexpr int kPositions = kCacheBlockPositions;

// Rows of values are padded to whole vectors on every instruction set.
DYNO_INLINE constexpr int padded_head(int head_size) {
  return round_up(head_size, 16);
}

// A matrix inside a block, from which whole vectors are read as floats.
template <class Isa, TensorType Type>
struct FloatRows {
  using Values = FloatValues<Isa, Type>;
  static constexpr int kBytes = Values::kBytes;

  const uint8_t* data;
  int64_t width;

  DYNO_INLINE typename Isa::Floats at(int64_t row, int64_t column) const {
    return Values::load_vector(data + (row * width + column) * kBytes);
  }
};

template <class Isa, TensorType Type>
struct FloatCache {
  using Rows = FloatRows<Isa, Type>;
  static constexpr bool kIsQuantized = false;

  DYNO_INLINE static int64_t key_bytes(int head_size) {
    return int64_t{head_size} * kPositions * Rows::kBytes;
  }
  static int64_t block_bytes(int head_size) {
    return key_bytes(head_size) + key_bytes(padded_head(head_size));
  }
  DYNO_INLINE static Rows keys(const uint8_t* block, int /*head_size*/) {
    return {block, kPositions};
  }
  DYNO_INLINE static Rows values(const uint8_t* block, int head_size) {
    return {block + key_bytes(head_size), padded_head(head_size)};
  }

  static void store_position(const float* key, const float* value, int head_size, int position,
                             uint8_t* cache) {
    uint8_t* block = cache + position / kPositions * block_bytes(head_size);
    const int slot = position % kPositions;
    uint8_t* value_row = block + key_bytes(head_size) + slot * padded_head(head_size) * 2;
    for (int first = 0; first < head_size; first += Isa::kLanes) {
      const int count = smaller(Isa::kLanes, head_size - first);
      store_as_16_bits(load_some<Isa>(value + first, count), value_row + first * 2);
      uint16_t converted[Isa::kLanes];
      store_as_16_bits(load_some<Isa>(key + first, count), converted);
      for (int lane = 0; lane < count; ++lane) {
        store(block + ((first + lane) * kPositions + slot) * 2, converted[lane]);
      }
    }
  }

 private:
  DYNO_INLINE static void store_as_16_bits(typename Isa::Floats values, void* target) {
    if constexpr (Type == TensorType::kF16) {
      Isa::store_halves(target, values);
    } else {
      store(target, round_to_bfloats<Isa>(values));
    }
  }
};

template <class Isa>
struct ByteRows {
  static constexpr int kBytes = 1;

  const uint8_t* data;
  int64_t width;

  DYNO_INLINE typename Isa::Floats at(int64_t row, int64_t column) const {
    return to_floats<Isa>(Isa::load_bytes(data + row * width + column));
  }
};

inline constexpr int kScaledDimensions = 32;

// A Q8_0 block has one byte for each value, followed by an F16 scale for each 32 dimensions of each
// position.
template <class Isa>
struct ScaledCodes {
  const uint8_t* data;
  const uint8_t* scales;  // [dimension / 32][position]

  DYNO_INLINE typename Isa::Floats scales_from(int64_t group, int64_t position) const {
    return Isa::load_halves(scales + (group * kPositions + position) * 2);
  }
};

// Keys are [dimension / 4][position][4], which is how Isa::dot takes 8-bit weights.
template <class Isa>
struct QuantizedKeys : ScaledCodes<Isa> {
  DYNO_INLINE typename Isa::Words step(int64_t index, int64_t position) const {
    return load<typename Isa::Words>(this->data + (index * kPositions + position) * 4);
  }
};

// Values are [dimension / 32][position][32].
template <class Isa>
struct QuantizedValues : ScaledCodes<Isa> {
  static constexpr int kBytes = 1;

  int64_t width;

  DYNO_INLINE ByteRows<Isa> codes(int64_t group) const {
    return {this->data + group * kScaledDimensions * kPositions, kScaledDimensions};
  }
  DYNO_INLINE typename Isa::Floats at(int64_t row, int64_t column) const {
    const auto scale = splat<typename Isa::Shorts>(
        load<uint16_t>(this->scales + ((column >> 5) * kPositions + row) * 2));
    return codes(column >> 5).at(row, column & 31) * Isa::load_halves(&scale);
  }
};

template <class Isa>
struct QuantizedCache {
  using Keys = QuantizedKeys<Isa>;
  using Values = QuantizedValues<Isa>;
  static constexpr bool kIsQuantized = true;

  DYNO_INLINE static int64_t code_bytes(int head_size) { return int64_t{head_size} * kPositions; }
  static int64_t block_bytes(int head_size) { return code_bytes(head_size) / 32 * 34 * 2; }
  DYNO_INLINE static Keys keys(const uint8_t* block, int head_size) {
    return {{block, block + code_bytes(head_size)}};
  }
  DYNO_INLINE static Values values(const uint8_t* block, int head_size) {
    const uint8_t* data = block + block_bytes(head_size) / 2;
    return {{data, data + code_bytes(head_size)}, head_size};
  }

  static void store_position(const float* key, const float* value, int head_size, int position,
                             uint8_t* cache) {
    uint8_t* key_codes = cache + position / kPositions * block_bytes(head_size);
    uint8_t* value_codes = key_codes + block_bytes(head_size) / 2;
    const int slot = position % kPositions;
    for (int first = 0; first < head_size; first += 32) {
      uint8_t codes[32];
      store(key_codes + code_bytes(head_size) + (first / 32 * kPositions + slot) * 2,
            round_group(key + first, codes));
      for (int index = 0; index < 32; index += 4) {
        store(key_codes + (first + index) * kPositions + 4 * slot,
              load<uint32_t>(codes + index) ^ Isa::kWideOffset * 0x01010101U);
      }
      store(value_codes + code_bytes(head_size) + (first / 32 * kPositions + slot) * 2,
            round_group(value + first, value_codes + first * kPositions + slot * 32));
    }
  }

 private:
  // Quantizes 32 values, and returns their scale in F16.
  DYNO_INLINE static uint16_t round_group(const float* values, uint8_t* codes) {
    const float largest = largest_magnitude<Isa, 32>(values);
    round_to_bytes<Isa, 32>(values, largest, codes);
    return float_to_half(largest / 127);
  }
};

}  // namespace dyno::simd
