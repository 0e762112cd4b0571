#pragma once

#include "compute/kernels/attention_kernels.h"
#include "compute/kernels/cache_rows.h"

namespace dyno {

// Latent attention (MLA) over the engine's paged cache. One row serves as both key and value, so it
// cannot be transposed for either. It is stored in the GGUF layout, which the strided kernels read.
template <const StridedAttentionKernels& Strided, TensorType Type>
class LatentAttention {
  static int64_t block_bytes(int size) { return stored_bytes(Type, size) * kCacheBlockPositions; }

  static void store(const float* key, const float* /*value*/, int size, int position,
                    uint8_t* cache) {
    quantize_cache_row(Type, key, size, cache + position * stored_bytes(Type, size));
  }

  static StridedAttentionTask as_strided(const AttentionTask& task) {
    const int64_t row_bytes = stored_bytes(Type, task.head_size);
    const int last = task.first_position + task.tokens;
    return {.queries = task.queries,
            .query_stride = task.query_stride,
            .query_head_stride = task.head_size,
            .outputs = task.outputs,
            .output_stride = task.output_stride,
            .tokens = task.tokens,
            .kv_heads = 1,
            .group = task.heads,
            .keys = {task.cache, Type, task.head_size, row_bytes, row_bytes},
            .values = {task.cache, Type, task.latent_size, row_bytes, row_bytes},
            .begin = task.begin,
            .end = task.end < last ? task.end : last,
            .scale = task.scale,
            .sinks = task.sinks,
            .log2_sums = task.log2_sums,
            .scratch = task.scratch,
            .is_causal = true,
            .first_position = task.first_position,
            .window = task.window,
            .pages = task.pages};
  }

  // No task needs more than one whose rows are all tokens, and whose values are whole keys.
  static int64_t scratch_bytes(int rows, int size) {
    AttentionTask largest{};
    largest.tokens = rows;
    largest.heads = 1;
    largest.head_size = largest.latent_size = size;
    return Strided.scratch_bytes(as_strided(largest));
  }

  static void attend(const AttentionTask& task) { Strided.attend(as_strided(task)); }

 public:
  static constexpr AttentionKernels kKernels{block_bytes, store, scratch_bytes, attend};
};

}  // namespace dyno
