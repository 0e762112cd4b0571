#pragma once

#include <type_traits>

#include "compute/kernels/cpu/vectors.h"

namespace dyno::simd {

// How weights of one type meet their input in the integer dot product.
struct Coding {
  int block;   // Columns that share an input scale: the weight type's own block size.
  int group;   // Columns that share a weight scale.
  int offset;  // Weights reach the dot product as level + offset.
  bool wide;   // Levels take all eight bits.
  bool has_minimum;
};

// An input rounded to 8 bits, a block at a time, as llama.cpp rounds it for the same weights.
template <class Isa, int Block, int Group, int Offset>
struct QuantizedInput {
  static constexpr int kGroups = Block / Group;

  uint8_t codes[Block];  // Signed.
  float scale;
  // Where each group's dot product starts, so that the weights' offset cancels at no cost.
  uint32_t starts[kGroups];
  // The sum of each group's codes, for weights with a minimum. Scaled, in a block of one group.
  float sums[kGroups];
  // The same as whole numbers, for WholeScaleTile.
  struct Unused {};
  static constexpr bool kHasWholeSums = Isa::kSumsIn16Bits && Block == 256;
  [[no_unique_address]] std::conditional_t<kHasWholeSums, int16_t[kGroups], Unused> whole_sums;

  static int64_t bytes(int columns) { return columns / Block * int64_t{sizeof(QuantizedInput)}; }

  static void prepare(const float* values, int columns, uint8_t* prepared) {
    auto* blocks = reinterpret_cast<QuantizedInput*>(prepared);
    for (int block = 0; block < columns / Block; ++block) {
      blocks[block].fill(values + block * Block);
    }
    // A pass of its own: reading codes straight after writing them would stall.
    for (int block = 0; block < columns / Block; ++block) blocks[block].sum_groups();
  }

 private:
  DYNO_INLINE void fill(const float* values) {
    const float largest = largest_magnitude<Isa, Block>(values);
    scale = largest * (1.0F / 127);
    round_to_bytes<Isa, Block>(values, largest, codes);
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
      // Of every four codes: the first two, and the last two.
      const int first_pairs = static_cast<int>(fields & 0xffff) - 64 * Group;
      const int second_pairs = static_cast<int>(fields >> 16 & 0xffff) - 64 * Group;
      starts[group] = Isa::dot_start(-Offset * first_pairs, -Offset * second_pairs);
      sums[group] = static_cast<float>(first_pairs + second_pairs) * (kGroups == 1 ? scale : 1);
      if constexpr (kHasWholeSums) whole_sums[group] = first_pairs + second_pairs;
    }
  }
};

}  // namespace dyno::simd
