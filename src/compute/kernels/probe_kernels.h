#pragma once

#include <cstdint>

namespace dyno {

// Loops that measure the roofline: peak bandwidth and peak arithmetic. Each returns a value that
// proves that it did its work.
struct ProbeKernels {
  static constexpr int kReadPatterns = 5;
  static constexpr int64_t kReadUnitWords = 1024;

  // Returns the wrapping sum of `count` words. `count` must be a multiple of kReadUnitWords.
  uint32_t (*read)(const uint32_t* words, int64_t count, int pattern);
  // Each returns its number of multiply-adds, which the accumulators themselves count. `rounds`
  // must be at most 2^24, up to which a float counts exactly.
  int64_t (*float_peak)(int rounds);
  int64_t (*integer_peak)(int rounds);
  // This is null unless the processor has a BF16 dot product.
  int64_t (*bfloat_peak)(int rounds) = nullptr;
  // This is null unless the kernels multiply in fp16.
  int64_t (*half_peak)(int rounds) = nullptr;
};

}  // namespace dyno
