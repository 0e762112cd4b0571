#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "compute/kernels/probe_kernels.h"

// The loops with which the probe measures the roofline: peak bandwidth and peak arithmetic.
namespace dyno::simd {

template <class Isa>
class Peaks {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;

  // This many accumulators cover a latency of four or five cycles on every pipe, and still fit in
  // registers.
  static constexpr int kChains = Isa::kRegisters == 16 ? 12 : 16;

  template <int Streams, bool Prefetch>
  static uint32_t read_streams(const uint32_t* words, int64_t count) {
    const int64_t length = count / Streams;
    Words sums[Streams] = {};
    for (int64_t first = 0; first < length; first += 32) {
      DYNO_UNROLL
      for (int stream = 0; stream < Streams; ++stream) {
        const uint32_t* lines = words + stream * length + first;
        if constexpr (Prefetch) prefetch_ahead<128>(reinterpret_cast<const uint8_t*>(lines));
        DYNO_UNROLL
        for (int word = 0; word < 32; word += Isa::kLanes) {
          sums[stream] += load<Words>(lines + word);
        }
      }
    }
    uint32_t total = 0;
    for (const Words& sum : sums) {
      for (int lane = 0; lane < Isa::kLanes; ++lane) total += sum[lane];
    }
    return total;
  }

  // Processors differ in which number of streams, with or without prefetching, gives the most
  // bandwidth.
  static uint32_t read(const uint32_t* words, int64_t count, int pattern) {
    switch (pattern) {
      case 0:
        return read_streams<1, false>(words, count);
      case 1:
        return read_streams<1, true>(words, count);
      case 2:
        return read_streams<2, true>(words, count);
      case 3:
        return read_streams<4, false>(words, count);
      default:
        return read_streams<4, true>(words, count);
    }
  }

  // Every chain adds one times one in each round. Isa::pin hides values from the compiler, which
  // could otherwise hoist the product or merge the chains.
  template <class Vector, class Step, class Count>
  DYNO_INLINE static int64_t run_chains(int rounds, Vector ones, Step step, Count count) {
    Vector sums[kChains] = {};
    for (int round = 0; round < rounds; ++round) {
      DYNO_UNROLL
      for (Vector& sum : sums) {
        Isa::pin(ones);
        sum = step(sum, ones);
        Isa::pin(sum);
      }
    }
    int64_t total = 0;
    DYNO_UNROLL
    for (const Vector sum : sums) total += count(sum);
    return total;
  }

  template <class Vector>
  DYNO_INLINE static int64_t add_lanes(Vector vector) {
    int64_t total = 0;
    for (int lane = 0; lane < Isa::kLanes; ++lane) total += static_cast<int64_t>(vector[lane]);
    return total;
  }

  static int64_t float_peak(int rounds) {
    return run_chains(
        rounds, splat<Floats>(1.0F), [](Floats sum, Floats ones) { return sum + ones * ones; },
        [](Floats sum) { return add_lanes(sum); });
  }

  static int64_t integer_peak(int rounds) {
    // A 16-bit sum that grows by two in each round lasts this long.
    constexpr int kRoundsWithoutOverflow = 16000;
    int64_t total = 0;
    for (; rounds > 0; rounds -= kRoundsWithoutOverflow) {
      total += run_chains(
          smaller(rounds, kRoundsWithoutOverflow), splat<Words>(0x01010101U),
          [](Words sum, Words ones) {
            if constexpr (requires { Isa::widest_dot; }) {
              return Isa::widest_dot(sum, ones, ones);
            } else {
              return Isa::template dot<false>(sum, ones, ones);
            }
          },
          [](Words sum) { return add_lanes(Isa::template dot_result<false>(sum)); });
    }
    return total;
  }

  static constexpr auto half_peak() -> int64_t (*)(int) {
    if constexpr (requires { typename Isa::Halves; }) {
      return [](int rounds) {
        using Halves = typename Isa::Halves;
        constexpr int kExactRounds = 2048;
        int64_t total = 0;
        for (; rounds > 0; rounds -= kExactRounds) {
          total += run_chains(
              smaller(rounds, kExactRounds), Halves(splat<Words>(0x3c003c00U)),
              [](Halves sum, Halves ones) { return Isa::multiply_add_halves(sum, ones, ones); },
              [](Halves sum) { return Isa::count_halves(sum); });
        }
        return total;
      };
    } else {
      return nullptr;
    }
  }

 public:
  static constexpr ProbeKernels kKernels{read, float_peak, integer_peak, nullptr, half_peak()};

  // Each step adds two, and a float counts such sums exactly up to 2^25.
  static int64_t bfloat_peak(int rounds) {
    return run_chains(
        rounds, Floats(splat<Words>(0x3f803f80U)),
        [](Floats sum, Floats ones) { return Isa::dot_bfloats(sum, ones, Words(ones)); },
        [](Floats sum) { return add_lanes(sum); });
  }
};

}  // namespace dyno::simd
