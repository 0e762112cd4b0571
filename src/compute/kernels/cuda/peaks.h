#pragma once

#include "compute/kernels/cuda/warp.h"

namespace dyno::cuda {

template <ProbeLoop Loop>
struct Peak : KernelBody<ProbeArguments, 256, 4> {
  static constexpr int kSharedBytes = 0;
  static constexpr int kLoads = Arguments::kBlockWords / 4 / kThreads;

  DYNO_DEVICE static void fill(const Arguments& task) {
    for (int64_t index = int64_t{block_index().x} * kThreads + thread_index(); index < task.count;
         index += int64_t{grid_size().x} * kThreads) {
      task.words[index] = task.first + static_cast<uint32_t>(index) * task.step;
    }
  }

  DYNO_DEVICE static uint32_t read(const Arguments& task) {
    uint32_t sum = 0;
    for (int64_t first = int64_t{block_index().x} * Arguments::kBlockWords; first < task.count;
         first += int64_t{grid_size().x} * Arguments::kBlockWords) {
      const Words* own = reinterpret_cast<const Words*>(task.words + first) + thread_index();
      Words loaded[kLoads];
      DYNO_UNROLL
      for (int load = 0; load < kLoads; ++load) loaded[load] = load_once(own + load * kThreads);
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

  DYNO_DEVICE static void run(const Arguments& task) {
    wait_for_earlier_kernels();
    if constexpr (Loop == ProbeLoop::kFill) {
      fill(task);
    } else {
      const uint32_t proof =
          sum_over_lanes(Loop == ProbeLoop::kRead ? read(task) : multiply_add(task));
      if (lane_index() == 0) task.proofs[block_index().x * kWarps + warp_index()] = proof;
    }
  }
};

}  // namespace dyno::cuda
