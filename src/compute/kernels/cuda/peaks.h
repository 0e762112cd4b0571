#pragma once

#include "compute/kernels/cuda/warp.h"

namespace dyno::cuda {

template <ProbeLoop Loop>
struct Peak : KernelBody<ProbeArguments, 256, Loop == ProbeLoop::kByteTiles ? 2 : 4> {
  static constexpr int kSharedBytes = 0;
  using Arguments = ProbeArguments;
  static constexpr int kThreads = 256;
  static constexpr int kLoads = Arguments::kBlockWords / 4 / kThreads;

  DYNO_DEVICE static void fill(const Arguments& task) {
    for (int64_t index = int64_t{block_index().x} * kThreads + thread_index(); index < task.count;
         index += int64_t{grid_size().x} * kThreads) {
      uint32_t word = task.first + static_cast<uint32_t>(index);
      if (task.random_bits != 0) {
        // Two rounds of multiplying and shifting leave no pattern in the bits.
        word = (word ^ word >> 16) * 0x9e3779b1U;
        word = (word ^ word >> 15) * 0x9e3779b1U;
        word = task.fixed_bits | ((word ^ word >> 16) & task.random_bits);
      }
      task.words[index] = word;
    }
  }

  DYNO_DEVICE static uint32_t read(const Arguments& task) {
    uint32_t sum = 0;
    for (int64_t first = int64_t{block_index().x} * Arguments::kBlockWords; first < task.count;
         first += int64_t{grid_size().x} * Arguments::kBlockWords) {
      const Words* own = reinterpret_cast<const Words*>(task.words + first) + thread_index();
      Words loaded[kLoads];
      DYNO_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        loaded[load] = load_weights<Reuse::kNone>(own + load * kThreads);
      }
      DYNO_UNROLL
      for (const Words& words : loaded) {
        sum += words.at[0] + words.at[1] + words.at[2] + words.at[3];
      }
    }
    return sum;
  }

  // Returns the number of multiply-adds, which the accumulators themselves count. Each chain starts
  // from a different number, or the compiler would keep only one.
  DYNO_DEVICE static uint32_t multiply_add(const Arguments& task) {
    constexpr bool kInHalves = Loop == ProbeLoop::kHalves;
    uint32_t chains[Arguments::kChains];
    DYNO_UNROLL
    for (int chain = 0; chain < Arguments::kChains; ++chain) {
      const auto start = static_cast<float>(chain);
      chains[chain] = kInHalves ? round_pair(start, start, false) : bits_of_float(start);
    }
    const float one = float_of_bits(task.first);
    DYNO_UNROLL_BY(16)
    for (int round = 0; round < static_cast<int>(task.count); ++round) {
      DYNO_UNROLL
      for (uint32_t& chain : chains) {
        chain = kInHalves ? multiply_add_halves(task.first, task.first, chain)
                          : bits_of_float(fmaf(float_of_bits(chain), one, one));
      }
    }
    float count = 0;
    DYNO_UNROLL
    for (int chain = 0; chain < Arguments::kChains; ++chain) {
      const auto start = static_cast<float>(chain);
      count += kInHalves
                   ? float_of_half(chains[chain]) + float_of_half(chains[chain] >> 16) - 2 * start
                   : float_of_bits(chains[chain]) - start;
    }
    return static_cast<uint32_t>(count);
  }

  // Multiplies each of four left fragments by each of two right ones, so that the operands change
  // from one instruction to the next. Returns the sum of all the products.
  DYNO_DEVICE static uint32_t multiply_byte_tiles(const Arguments& task) {
    const Words* fragments = reinterpret_cast<const Words*>(task.words) + lane_index();
    const Words lefts[] = {fragments[0], fragments[kLanes], fragments[2 * kLanes],
                           fragments[3 * kLanes]};
    const Words right = fragments[4 * kLanes];
    int sums[Arguments::kByteTiles][4] = {};
    DYNO_UNROLL_BY(4)
    for (int round = 0; round < static_cast<int>(task.count); ++round) {
      DYNO_UNROLL
      for (int tile = 0; tile < Arguments::kByteTiles; ++tile) {
        multiply_bytes(lefts[tile % 4], right.at[tile / 4 * 2], right.at[tile / 4 * 2 + 1],
                       sums[tile]);
      }
    }
    uint32_t total = 0;
    DYNO_UNROLL
    for (int index = 0; index < 4 * Arguments::kByteTiles; ++index) {
      total += sums[index / 4][index % 4];
    }
    return total;
  }

  DYNO_DEVICE static uint32_t own_proof(const Arguments& task) {
    if constexpr (Loop == ProbeLoop::kRead) return read(task);
    return Loop == ProbeLoop::kByteTiles ? multiply_byte_tiles(task) : multiply_add(task);
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    wait_for_earlier_kernels();
    if constexpr (Loop == ProbeLoop::kFill) {
      fill(task);
    } else {
      const uint32_t proof = sum_over_lanes(own_proof(task));
      if (lane_index() == 0) task.proofs[block_index().x * Peak::kWarps + warp_index()] = proof;
    }
  }
};

}  // namespace dyno::cuda
