#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "compute/kernels/attention_kernels.h"
#include "model/quant/half.h"
#include "model/quant/quantize.h"

namespace dyno::reference {

class StridedAttention {
  static int64_t scratch_bytes(const StridedAttentionTask& task) {
    return 8 * int64_t{task.values.size} + 4 * int64_t{std::max(task.keys.size, task.values.size)};
  }

  static std::span<float> read_row(const StridedAttentionTask& task, const StridedRows& rows,
                                   int head, int position) {
    const std::span row(reinterpret_cast<float*>(task.scratch + 8 * int64_t{task.values.size}),
                        static_cast<size_t>(rows.size));
    int64_t place = task.places == nullptr ? position : task.places[position];
    if (task.pages != nullptr) {
      place = int64_t{task.pages[position / kCacheBlockPositions]} * kCacheBlockPositions +
              position % kCacheBlockPositions;
    }
    dequantize(rows.type,
               rows.data + place * rows.position_bytes + head / task.group * rows.head_bytes, row);
    return row;
  }

  static double score(const StridedAttentionTask& task, int token, int head, int position) {
    const int age = task.first_position + token - position;
    if (task.is_causal && (age < 0 || (task.window != 0 && age >= task.window))) return -HUGE_VAL;
    const double bias =
        task.mask == nullptr ? 0 : half_to_float(task.mask[token * task.mask_stride + position]);
    if (bias == -HUGE_VAL) return bias;
    const std::span<float> key = read_row(task, task.keys, head, position);
    const float* query = task.queries + token * task.query_stride + head * task.query_head_stride;
    const double plain = task.scale * std::inner_product(key.begin(), key.end(), query, 0.0);
    return bias +
           (task.score_limit == 0 ? plain : task.score_limit * std::tanh(plain / task.score_limit));
  }

  static void attend_one(const StridedAttentionTask& task, int token, int head) {
    const int size = task.values.size;
    const double sink = task.sinks == nullptr ? -HUGE_VAL : task.sinks[head];
    double largest = std::max(sink, -1e30);
    for (int position = task.begin; position < task.end; ++position) {
      largest = std::max(largest, score(task, token, head, position));
    }
    auto* sums = reinterpret_cast<double*>(task.scratch);
    std::fill_n(sums, size, 0.0);
    double total = std::exp(sink - largest);
    for (int position = task.begin; position < task.end; ++position) {
      const double weight = std::exp(score(task, token, head, position) - largest);
      if (weight == 0) continue;
      total += weight;
      const std::span<float> value = read_row(task, task.values, head, position);
      for (int index = 0; index < size; ++index) sums[index] += weight * value[index];
    }
    float* output = task.outputs + token * task.output_stride + int64_t{head} * size;
    for (int index = 0; index < size; ++index) {
      output[index] = total == 0 ? 0 : static_cast<float>(sums[index] / total);
    }
    if (task.log2_sums == nullptr) return;
    task.log2_sums[token * task.kv_heads * task.group + head] =
        static_cast<float>(largest * std::numbers::log2e + std::log2(total));
  }

  static void attend(const StridedAttentionTask& task) {
    for (int token = 0; token < task.tokens; ++token) {
      for (int head = 0; head < task.kv_heads * task.group; ++head) attend_one(task, token, head);
    }
  }

 public:
  static constexpr StridedAttentionKernels kKernels{scratch_bytes, attend};
};

}  // namespace dyno::reference
