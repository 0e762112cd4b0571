#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "compute/kernels/cache_kernels.h"
#include "compute/kernels/reference/strided_attention.h"
#include "model/quant/quantize.h"

namespace dyno::reference {

// The cache holds, for each position, its key and then its value.
template <TensorType Type>
struct Attention {
  static int64_t block_bytes(int head_size) {
    return stored_bytes(Type, head_size) * 2 * kCacheBlockPositions;
  }

  static void store(const float* key, const float* value, int head_size, int position,
                    uint8_t* cache) {
    const int64_t row_bytes = stored_bytes(Type, head_size);
    quantize(Type, {key, key + head_size}, cache + row_bytes * 2 * position);
    quantize(Type, {value, value + head_size}, cache + row_bytes * (2 * position + 1));
  }

  static int64_t scratch_bytes(int /*tokens_times_heads*/, int head_size) {
    return head_size * int64_t{sizeof(double) + sizeof(float)};
  }

  // Returns log2 of the softmax's denominator.
  static double attend_one(const AttentionTask& task, const float* query, int own_position,
                           double sink, float* output) {
    const int size = task.head_size;
    const int begin = std::max(task.begin, task.window == 0 ? 0 : own_position + 1 - task.window);
    const int end = std::min(task.end, own_position + 1);
    const int64_t row_bytes = stored_bytes(Type, size);
    auto* sums = reinterpret_cast<double*>(task.scratch);
    const std::span<float> row(reinterpret_cast<float*>(sums + size), static_cast<size_t>(size));
    const auto key_at = [&](int position) {
      const int block = position / kCacheBlockPositions;
      const int64_t page = task.pages == nullptr ? block : task.pages[block];
      return task.cache + page * block_bytes(size) +
             position % kCacheBlockPositions * 2 * row_bytes;
    };
    const auto score = [&](int position) {
      dequantize(Type, key_at(position), row);
      double matmul = 0;
      for (int index = 0; index < size; ++index) matmul += double{query[index]} * row[index];
      return matmul * task.scale;
    };
    double largest = sink;
    for (int position = begin; position < end; ++position) {
      largest = std::max(largest, score(position));
    }
    std::fill_n(sums, size, 0.0);
    double total = task.sinks == nullptr ? 0 : std::exp(sink - largest);
    for (int position = begin; position < end; ++position) {
      const double weight = std::exp(score(position) - largest);
      total += weight;
      dequantize(Type, key_at(position) + row_bytes, row);
      for (int index = 0; index < size; ++index) sums[index] += weight * row[index];
    }
    for (int index = 0; index < size; ++index) {
      output[index] = total == 0 ? 0 : static_cast<float>(sums[index] / total);
    }
    return largest * std::numbers::log2e + std::log2(total);
  }

  static void attend(const AttentionTask& task) {
    for (int token = 0; token < task.tokens; ++token) {
      for (int head = 0; head < task.heads; ++head) {
        const int64_t offset = int64_t{head} * task.head_size;
        const double log2_sum = attend_one(task, task.queries + token * task.query_stride + offset,
                                           task.first_position + token,
                                           task.sinks == nullptr ? -HUGE_VAL : task.sinks[head],
                                           task.outputs + token * task.output_stride + offset);
        if (task.log2_sums != nullptr) {
          task.log2_sums[token * task.heads + head] = static_cast<float>(log2_sum);
        }
      }
    }
  }

  static constexpr AttentionKernels kKernels{block_bytes, store, scratch_bytes, attend};
};

template <TensorType Type>
inline constexpr const AttentionKernels* kCacheKernels =
    &CacheKernels<Type, Attention<Type>::kKernels, StridedAttention::kKernels>::kKernels;

inline const AttentionKernels* find_attention(TensorType type) {
  using enum TensorType;
  if (type == kF16) return kCacheKernels<kF16>;
  if (type == kBF16) return kCacheKernels<kBF16>;
  if (type == kQ8_0) return kCacheKernels<kQ8_0>;
  return type == kQ4_0 ? kCacheKernels<kQ4_0> : nullptr;
}

}  // namespace dyno::reference
