#pragma once

#include <algorithm>
#include <cmath>

#include "compute/kernels/kernel_set.h"

namespace dyno::cpu {

// Enough rows to pay for converting each block of the cache; their queries and outputs still fit
// the second cache with room to spare.
inline constexpr int kAttentionTaskRows = 192;

// One row's attention over each of several ranges of a cache. Parts lie `stride_rows` apart.
struct AttentionParts {
  const float* outputs;
  const float* log2_sums;
  int count;
  int64_t stride_rows;
};

// Each part counts by its share of the softmax's denominator.
inline void merge_parts(const RowKernels& kernels, const AttentionParts& parts, int size,
                        float* output) {
  const auto log2_sum = [&](int part) { return parts.log2_sums[part * parts.stride_rows]; };
  float largest = -HUGE_VALF;
  for (int part = 0; part < parts.count; ++part) largest = std::max(largest, log2_sum(part));
  std::fill_n(output, size, 0.0F);
  if (largest == -HUGE_VALF) return;
  float total = 0;
  for (int part = 0; part < parts.count; ++part) total += std::exp2(log2_sum(part) - largest);
  for (int part = 0; part < parts.count; ++part) {
    kernels.add_scaled(output, parts.outputs + part * parts.stride_rows * size,
                       std::exp2(log2_sum(part) - largest) / total, size);
  }
}

}  // namespace dyno::cpu
