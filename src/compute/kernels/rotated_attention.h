#pragma once

#include "compute/kernels/attention_kernels.h"
#include "compute/kernels/cache_rows.h"

namespace dyno {

// Attention over a cache whose keys and values are rotated by a Hadamard matrix. That spreads an
// outlier over the whole head, so that it no longer takes all the levels of its 4-bit group.
// Queries are rotated alike, which keeps every score, and outputs are rotated back.
//
// The spans are llama.cpp's: the largest power of two that divides a key, 64 for a value, and no
// rotation for a head that is no multiple of 64. A latent key is also a value, so its span is 64.
template <const AttentionKernels& Plain, bool IsLatent>
class RotatedAttention {
  static constexpr int kMaxSize = 2048;

  static bool rotates(int size) { return size % kMinHadamardSpan == 0 && size <= kMaxSize; }
  static int key_span(int size) { return IsLatent ? kMinHadamardSpan : size & -size; }

  static void store(const float* key, const float* value, int size, int position, uint8_t* cache) {
    if (!rotates(size)) return Plain.store(key, value, size, position, cache);
    float rotated[2][kMaxSize];
    hadamard_transform(key, size, key_span(size), rotated[0]);
    if (!IsLatent) hadamard_transform(value, size, kMinHadamardSpan, rotated[1]);
    Plain.store(rotated[0], IsLatent ? nullptr : rotated[1], size, position, cache);
  }

  static int64_t scratch_bytes(int rows, int size) {
    return int64_t{4} * rows * size + Plain.scratch_bytes(rows, size);
  }

  static void attend(const AttentionTask& task) {
    const int size = task.head_size;
    if (!rotates(size)) return Plain.attend(task);
    const int64_t rows = int64_t{task.tokens} * task.heads;
    auto* queries = reinterpret_cast<float*>(task.scratch);
    AttentionTask rotated = task;
    rotated.queries = queries;
    rotated.query_stride = int64_t{task.heads} * size;
    rotated.scratch += 4 * rows * size;
    for (int token = 0; token < task.tokens; ++token) {
      hadamard_transform(task.queries + token * task.query_stride, task.heads * size,
                         key_span(size), queries + token * rotated.query_stride);
    }
    Plain.attend(rotated);
    for (int token = 0; token < task.tokens; ++token) {
      float* outputs = task.outputs + token * task.output_stride;
      hadamard_transform(outputs, task.heads * (IsLatent ? task.latent_size : size),
                         kMinHadamardSpan, outputs);
    }
  }

 public:
  static constexpr AttentionKernels kKernels{Plain.block_bytes, store, scratch_bytes, attend};
};

}  // namespace dyno
