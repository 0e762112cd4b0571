#pragma once

// Implements kernels/cuda/intrinsics.h for the CPU, from the descriptions in NVIDIA's PTX manual.
#include <bit>
#include <cmath>

#include "cuda/emulation/blocks.h"
#include "model/quant/half.h"

#define DYNO_DEVICE inline
#define DYNO_UNROLL
#define DYNO_UNROLL_BY(count)

namespace dyno::cuda {

// A shuffle is identified by its XOR mask, so the other instructions are numbered from 32.
enum WarpInstruction { kLoadMatrices = 32, kMultiplyTiles, kMultiplyBytes, kSyncWarp };

template <class Body>
inline constexpr emulation::EmulatedKernel entry_point{
    [](const void* arguments) {
      Body::run(*static_cast<const typename Body::Arguments*>(arguments));
    },
    sizeof(typename Body::Arguments), Body::kThreads, Body::kResidentBlocks};

inline int thread_index() {
  return emulation::place.thread;
}

inline Index block_index() {
  return emulation::place.block;
}

inline Index grid_size() {
  return emulation::place.grid;
}

inline void* shared_memory() {
  return emulation::place.shared;
}

inline void sync_block() {
  emulation::wait_at_barrier();
}

inline bool any_in_block(bool holds) {
  return emulation::any_at_barrier(holds);
}

inline void sync_warp() {
  emulation::trade(kSyncWarp, {});
}

// Blocks run one after another, so memory is always in order.
inline void order_memory() {}

template <class Value>
Value shuffle_xor(Value value, int lane_bits) {
  const emulation::Offers& all = emulation::trade(lane_bits, {{std::bit_cast<uint32_t>(value)}});
  return std::bit_cast<Value>(all[thread_index() % 32 ^ lane_bits].words[0]);
}

inline void allow_next_kernel() {}

inline void wait_for_earlier_kernels() {
  emulation::note_wait_for_earlier_kernels();
}

// This touches both ends of the range, so that the sanitizer checks them.
inline void prefetch(const void* address, int bytes) {
  if (bytes <= 0 || (reinterpret_cast<uintptr_t>(address) | bytes) % 16 != 0) {
    emulation::break_rule("a prefetch is of whole, aligned runs of 16 bytes");
  }
  const auto* run = static_cast<const volatile uint8_t*>(address);
  [[maybe_unused]] const int ends = run[0] + run[bytes - 1];
}

template <Reuse OwnReuse, class Value>
Value load_weights(const Value* address) {
  emulation::loaded_code_bytes += sizeof(Value);
  return *address;
}

template <class Value>
Value load_fresh(const Value* address) {
  return *address;
}

inline void keep_loads_above() {}

template <class Value>
Value atomic_add(Value* address, Value value) {
  const Value before = *address;
  *address += value;
  return before;
}

inline void start_copy(void* shared, const void* global) {
  emulation::begin_copy(shared, global);
}

inline void wait_for_copies() {
  emulation::finish_copies();
}

inline int add_dot(uint32_t left, uint32_t right, int sum) {
  for (int shift = 0; shift < 32; shift += 8) {
    sum += static_cast<int8_t>(left >> shift) * static_cast<int8_t>(right >> shift);
  }
  return sum;
}

inline uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
  for (int index = 0; index < 4; ++index) {
    picked |= static_cast<uint32_t>(bytes >> 8 * (choices >> 4 * index & 7) & 0xff) << 8 * index;
  }
  return picked;
}

inline float float_of_bits(uint32_t bits) {
  return std::bit_cast<float>(bits);
}

inline uint32_t bits_of_float(float value) {
  return std::bit_cast<uint32_t>(value);
}

inline float float_of_half(uint32_t bits) {
  return half_to_float(static_cast<uint16_t>(bits));
}

inline uint32_t round_pair(float low, float high, bool to_bfloat) {
  const auto round = to_bfloat ? float_to_bfloat : float_to_half;
  return uint32_t{round(high)} << 16 | round(low);
}

inline uint32_t multiply_add_halves(uint32_t left, uint32_t right, uint32_t sums) {
  const auto half = [&](int shift) {
    return float_of_half(left >> shift) * float_of_half(right >> shift) +
           float_of_half(sums >> shift);
  };
  return round_pair(half(0), half(16), false);
}

inline float power_of_two(float exponent) {
  return std::exp2(exponent);
}

template <bool Transposed>
Words load_matrices(const void* shared_row) {
  const Words row = *static_cast<const Words*>(shared_row);
  const auto banks = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(shared_row) / 16 % 8);
  const emulation::Offers& rows =
      emulation::trade(kLoadMatrices, {{row.at[0], row.at[1], row.at[2], row.at[3], banks}});
  for (int other = thread_index() % 32 / 8 * 8; other < thread_index() % 32; ++other) {
    if (rows[other].words[4] == banks) {
      emulation::break_rule("the rows of a matrix must lie in different banks");
    }
  }
  const int group = thread_index() % 32 / 4;
  const int member = thread_index() % 4;
  Words own;
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto in_column = [&](int index) {
      return rows[8 * matrix + index].words[group / 2] >> group % 2 * 16 & 0xffff;
    };
    own.at[matrix] = Transposed ? in_column(2 * member) | in_column(2 * member + 1) << 16
                                : rows[8 * matrix + group].words[member];
  }
  return own;
}

// Of A, lane 4g + m holds columns 2m and 2m + 1 of row g, then of row g + 8, and then the same two
// rows eight columns further on. Of B it holds column g, in rows 2m and 2m + 1 and then eight rows
// further on. Its sums are laid out like the first half of A.
template <bool IsBfloat>
void multiply_tiles(const Words& left, uint32_t right_first, uint32_t right_second,
                    float (&sums)[4]) {
  const uint32_t pairs[] = {left.at[0], left.at[1],  left.at[2],
                            left.at[3], right_first, right_second};
  emulation::Offer own{.floats = {}};
  for (int index = 0; index < 12; ++index) {
    const auto bits = static_cast<uint16_t>(pairs[index / 2] >> index % 2 * 16);
    own.floats[index] = IsBfloat ? bfloat_to_float(bits) : half_to_float(bits);
  }
  const emulation::Offer* all = emulation::trade(kMultiplyTiles, own).data();
  const int group = thread_index() % 32 / 4;
  for (int index = 0; index < 4; ++index) {
    const int column = thread_index() % 4 * 2 + index % 2;
    for (int member = 0; member < 4; ++member) {
      const float* row = all[4 * group + member].floats + index / 2 * 2;
      const float* other = all[4 * column + member].floats + 8;
      sums[index] += row[0] * other[0] + row[1] * other[1] + row[4] * other[2] + row[5] * other[3];
    }
  }
}

// Of A, lane 4g + m holds columns 4m to 4m + 3 of row g, then of row g + 8, and then the same two
// rows 16 columns further on. Of B it holds column g, in rows 4m to 4m + 3 and then 16 rows further
// on. Its sums are columns 2m and 2m + 1 of row g, and then of row g + 8.
inline void multiply_bytes(const Words& left, uint32_t right_first, uint32_t right_second,
                           int (&sums)[4]) {
  const emulation::Offers& all = emulation::trade(
      kMultiplyBytes,
      {{left.at[0], left.at[1], left.at[2], left.at[3], right_first, right_second}});
  for (int index = 0; index < 4; ++index) {
    const int column = thread_index() % 4 * 2 + index % 2;
    for (int member = 0; member < 4; ++member) {
      const uint32_t* row = all[thread_index() % 32 / 4 * 4 + member].words + index / 2;
      const uint32_t* other = all[4 * column + member].words + 4;
      sums[index] = add_dot(row[0], other[0], add_dot(row[2], other[1], sums[index]));
    }
  }
}

// The fragments over 16 bytes are the first halves of those above.
inline void multiply_bytes(uint32_t upper_left, uint32_t lower_left, uint32_t right,
                           int (&sums)[4]) {
  multiply_bytes({{upper_left, lower_left, 0, 0}}, right, 0, sums);
}

}  // namespace dyno::cuda
