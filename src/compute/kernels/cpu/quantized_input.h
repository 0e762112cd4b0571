#pragma once

#include <type_traits>

#include "compute/kernels/cpu/vectors.h"

namespace dyno::simd {

// Describes how one weight type and its activations enter the integer dot product.
struct Coding {
  int block;   // This many columns share an activation scale. It is the weight type's block size.
  int group;   // This many columns share a weight scale.
  int offset;  // Weights reach the dot product as level + offset.
  bool wide;   // The weight levels need all eight bits.
  bool has_minimum;
  // If this is not 0, the magnitudes of the activation codes that meet in one 16-bit sum must add
  // up to no more than it, or the sum could overflow.
  int magnitude_limit;
};

// One block of activations quantized to 8 bits, as llama.cpp does for the same weight type.
template <class Isa, int Block, int Group, int Offset, int MagnitudeLimit = 0>
struct QuantizedInput {
  static constexpr int kGroups = Block / Group;

  uint8_t codes[Block];  // The codes are signed.
  float scale;
  // Each group's accumulator starts at this value, which cancels the weights' offset at no cost.
  uint32_t starts[kGroups];
  // Weights with a minimum need the sum of each group's codes. In a block of one group, the sum is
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
      blocks[block].fill(values + block * Block);
    }
    // This is a separate pass, because reading the codes straight after writing them would stall.
    for (int block = 0; block < columns / Block; ++block) blocks[block].sum_groups();
  }

 private:
  DYNO_INLINE void fill(const float* values) {
    float largest = largest_magnitude<Isa, Block>(values);
    if constexpr (MagnitudeLimit > 0) {
      // Rounding may add a half to each code. The scale grows only where a group's activations
      // average at least a third of the block's largest, so the codes still have many levels.
      constexpr int kLimit = MagnitudeLimit - Group / 4;
      largest = larger(largest, largest_sum(values) * (127.0F / kLimit));
    }
    scale = largest * (1.0F / 127);
    round_to_bytes<Isa, Block>(values, largest, codes);
  }

  // Of every four codes of a group, the first two go into one sum and the last two into the other.
  DYNO_INLINE static float largest_sum(const float* values) {
    using Four = float __attribute__((vector_size(16)));
    using Bits = uint32_t __attribute__((vector_size(16)));
    float largest = 0;
    for (int first = 0; first < Block; first += Group) {
      Four sums{};
      DYNO_UNROLL
      for (int index = 0; index < Group; index += 4) {
        sums += Four(load<Bits>(values + first + index) & 0x7fffffffU);
      }
      largest = larger(largest, larger(sums[0] + sums[1], sums[2] + sums[3]));
    }
    return largest;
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
      starts[group] = Isa::dot_start(-Offset * first_pairs, -Offset * second_pairs);
      sums[group] = static_cast<float>(first_pairs + second_pairs) * (kGroups == 1 ? scale : 1);
      if constexpr (kHasWholeSums) whole_sums[group] = first_pairs + second_pairs;
    }
  }
};

}  // namespace dyno::simd
