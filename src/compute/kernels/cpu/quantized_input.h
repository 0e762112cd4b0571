#pragma once

#include <type_traits>

#include "compute/kernels/cpu/vectors.h"

namespace dyno::simd {

// AVX2 multiplies unsigned by signed bytes and adds each two products in 16 bits, with saturation.
// These are the ways in which activations are prepared so that no sum leaves that range.
enum class Guard {
  kNone,
  // The magnitudes of the codes that meet in a group's 16-bit sum add up to at most a limit.
  kGroupLimit,
  // Each two adjacent codes add up to at most a limit, either way. Their sum is extended at once.
  kPairLimit,
  // Codes are magnitudes, and where an activation is negative the weight's bits are flipped. That
  // negates the weight and subtracts one, which the accumulator's start makes up for.
  kFlippedWeights,
};

// Describes how one weight type and its activations enter the integer dot product.
struct Coding {
  int block;   // This is the weight type's block size.
  int group;   // This many columns share a weight scale.
  int offset;  // Weights reach the dot product as level + offset.
  bool wide;   // The weight levels need all eight bits.
  bool has_minimum;
  Guard guard;
  int limit;
};

// One block of activations quantized to 8 bits, as llama.cpp does for the same weight type.
template <class Isa, int Block, int Group, int Offset, Guard TheGuard = Guard::kNone, int Limit = 0>
struct QuantizedInput {
  static constexpr int kGroups = Block / Group;
  // A block of 256 has one scale. Smaller blocks have one for each chunk of 32 columns.
  static constexpr bool kScalesChunks = Block < 256;
  static constexpr int kScaleColumns = kScalesChunks ? 32 : Block;
  static constexpr bool kFlips = TheGuard == Guard::kFlippedWeights;

  // The codes are signed. If weights are flipped, they are magnitudes, and their masks follow them.
  uint8_t codes[kFlips ? 2 * Block : Block];
  float scales[Block / kScaleColumns];
  // Each group's accumulator starts at this value, which cancels the weights' offset at no cost.
  uint32_t starts[kGroups];
  // Weights with a minimum need the sum of each group's codes. Where chunks have scales, it is
  // already scaled.
  float sums[kGroups];
  // WholeScaleTile needs the same sums as integers.
  struct Unused {};
  static constexpr bool kHasWholeSums = Isa::kSumsIn16Bits && Block == 256;
  [[no_unique_address]] std::conditional_t<kHasWholeSums, int16_t[kGroups], Unused> whole_sums;

  static int64_t bytes(int columns) { return columns / Block * int64_t{sizeof(QuantizedInput)}; }

  static void prepare(const float* values, int columns, uint8_t* prepared) {
    auto* blocks = reinterpret_cast<QuantizedInput*>(prepared);
    for (int block = 0; block < columns / Block; ++block) {
      for (int part = 0; part < Block / kScaleColumns; ++part) {
        blocks[block].fill(values + block * Block + part * kScaleColumns, part);
      }
    }
    // This is a separate pass, because reading the codes straight after writing them would stall.
    for (int block = 0; block < columns / Block; ++block) blocks[block].sum_groups();
    if constexpr (kFlips) {
      for (int block = 0; block < columns / Block; ++block) blocks[block].split_signs();
    }
  }

  using Words = typename Isa::Words;

  DYNO_INLINE float scale_of(uint64_t group) const {
    return scales[kScalesChunks ? group * Group / kScaleColumns : 0];
  }

  DYNO_INLINE Words start(int64_t group) const {
    return Offset == 0 && !kFlips ? Words{} : splat<Words>(starts[group]);
  }

  // Adds the products of a step of weights and the four codes at `column` to `accumulator`.
  template <bool Wide>
  DYNO_INLINE Words dot(Words accumulator, Words weights, int64_t column) const {
    const auto four = splat<Words>(load<uint32_t>(codes + column));
    if constexpr (kFlips) {
      return Isa::dot_extended(accumulator, four, weights ^ load<uint32_t>(codes + Block + column));
    } else if constexpr (TheGuard == Guard::kPairLimit) {
      return Isa::dot_extended(accumulator, weights, four);
    } else {
      return Isa::template dot<Wide>(accumulator, weights, four);
    }
  }

 private:
  DYNO_INLINE void fill(const float* values, int part) {
    float largest = largest_magnitude<Isa, kScaleColumns>(values);
    // A limit makes the scale grow only where large activations lie side by side, and it leaves
    // room for each code to be rounded up by a half.
    if constexpr (TheGuard == Guard::kGroupLimit) {
      constexpr int kRoom = Limit - Group / 4;
      largest = larger(largest, largest_sum(values) * (127.0F / kRoom));
    } else if constexpr (TheGuard == Guard::kPairLimit) {
      largest = larger(largest, largest_pair(values) * (127.0F / (Limit - 1)));
    }
    scales[part] = largest * (1.0F / 127);
    round_to_bytes<Isa, kScaleColumns>(values, largest, codes + part * kScaleColumns);
  }

  // Of every four codes of a group, the first two go into one sum and the last two into the other.
  DYNO_INLINE static float largest_sum(const float* values) {
    using Four = float __attribute__((vector_size(16)));
    using Bits = uint32_t __attribute__((vector_size(16)));
    float largest = 0;
    for (int first = 0; first < kScaleColumns; first += Group) {
      Four sums{};
      DYNO_UNROLL
      for (int index = 0; index < Group; index += 4) {
        sums += Four(load<Bits>(values + first + index) & 0x7fffffffU);
      }
      largest = larger(largest, larger(sums[0] + sums[1], sums[2] + sums[3]));
    }
    return largest;
  }

  DYNO_INLINE static float largest_pair(const float* values) {
    using Floats = typename Isa::Floats;
    Floats largest{};
    for (int first = 0; first < kScaleColumns; first += Isa::kLanes) {
      const auto own = load<Words>(values + first);
      const Words neighbours = Isa::shuffle_bytes(
          own, ((Words(lane_numbers<Isa>()) ^ 1) % 4 * 4) * 0x01010101U + 0x03020100U);
      largest = larger(largest, Floats(Words(Floats(own) + Floats(neighbours)) & 0x7fffffffU));
    }
    return Isa::largest_lane(largest);
  }

  DYNO_INLINE void split_signs() {
    for (int group = 0; group < kGroups; ++group) {
      uint16_t negatives = 0;
#pragma GCC unroll 1  // Unrolled, this loop would not be vectorized.
      for (int index = group * Group; index < (group + 1) * Group; ++index) {
        const uint8_t mask = static_cast<int8_t>(codes[index]) < 0 ? 0xff : 0;
        codes[index] = static_cast<uint8_t>((codes[index] ^ mask) - mask);
        codes[Block + index] = mask;
        negatives += codes[index] & mask;
      }
      starts[group] = negatives;
    }
  }

  DYNO_INLINE void sum_groups() {
    for (int group = 0; group < kGroups; ++group) {
      // Adds the bytes, made positive, in four 16-bit fields of one word.
      constexpr uint64_t kEvenBytes = 0x00ff00ff00ff00ffU;
      uint64_t fields = 0;
      DYNO_UNROLL
      for (int index = 0; index < Group; index += 8) {
        const uint64_t bytes = load<uint64_t>(codes + group * Group + index) ^ 0x8080808080808080U;
        fields += (bytes & kEvenBytes) + (bytes >> 8 & kEvenBytes);
      }
      fields += fields >> 32;
      const int first_pairs = static_cast<int>(fields & 0xffff) - 64 * Group;
      const int second_pairs = static_cast<int>(fields >> 16 & 0xffff) - 64 * Group;
      starts[group] = TheGuard == Guard::kPairLimit
                          ? -Offset * (first_pairs + second_pairs)
                          : Isa::dot_start(-Offset * first_pairs, -Offset * second_pairs);
      sums[group] =
          static_cast<float>(first_pairs + second_pairs) * (kScalesChunks ? scale_of(group) : 1);
      if constexpr (kHasWholeSums) whole_sums[group] = first_pairs + second_pairs;
    }
  }
};

}  // namespace dyno::simd
