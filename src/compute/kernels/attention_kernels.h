#pragma once

#include <cstdint>

#include "model/quant/tensor_type.h"

namespace dyno {

// A KV head's cache is made of blocks of this many positions. Blocks must start out zeroed.
inline constexpr int kCacheBlockPositions = 64;

// Causal attention for all the query heads that share one KV head, over a range of its cache.
struct AttentionTask {
  const float* queries;  // [token][head][head_size]
  float* outputs;        // [token][head][head_size]
  int64_t query_stride;  // Tokens are this many floats apart.
  int64_t output_stride;
  int tokens;
  int heads;
  int head_size;
  int first_position;  // This is the position of the first token.
  const uint8_t* cache;
  int begin;  // The task attends to positions [begin, end). `begin` must be the start of a block.
  int end;
  float scale;
  // If this is set, it receives log2 of each softmax denominator as [token][head], for merging the
  // parts of a split cache.
  float* log2_sums;
  uint8_t* scratch;
  // The page table says where each block is in the cache. If it is null, blocks are in order.
  const int* pages = nullptr;
  // If this is not 0, a token attends to only this many positions, its own included.
  int window = 0;
  // An attention sink is a logit for each head that joins the softmax but has no value vector.
  const float* sinks = nullptr;
  // Latent kernels need this. Their values, and so their outputs, have this size.
  int latent_size = 0;
};

// The sizes of latent keys and values are multiples of this.
inline constexpr int kLatentSizeStep = 64;

struct AttentionKernels {
  int64_t (*block_bytes)(int head_size);
  void (*store)(const float* key, const float* value, int head_size, int position, uint8_t* cache);
  int64_t (*scratch_bytes)(int tokens_times_heads, int head_size);
  void (*attend)(const AttentionTask& task);
  // These are the same type's kernels for latent attention (MLA), in which a value is the start of
  // its key. Their `store` ignores the value.
  const AttentionKernels* latent = nullptr;
};

// The strided kernels read KV caches of these types.
inline constexpr TensorType kStridedCacheTypes[] = {TensorType::kF16, TensorType::kBF16,
                                                    TensorType::kQ8_0, TensorType::kQ4_0};
// The strided kernels need head sizes that are a multiple of this.
inline constexpr int kStridedHeadStep = 16;

// The keys or values in llama.cpp's KV cache. Each head and position has one row in the GGUF
// layout.
struct StridedRows {
  const uint8_t* data;
  TensorType type;  // It must be one of kStridedCacheTypes.
  int size;         // It must be a multiple of kStridedHeadStep.
  int64_t position_bytes;
  int64_t head_bytes;
};

// Attention for adjacent KV heads over a range of a strided cache. A mask decides which positions
// each token attends to.
struct StridedAttentionTask {
  const float* queries;
  int64_t query_stride;  // Tokens are this many floats apart.
  int64_t query_head_stride;
  float* outputs;  // [token][head][value size]
  int64_t output_stride;
  int tokens;
  int kv_heads;
  int group;  // Each KV head has this many query heads.
  StridedRows keys;
  StridedRows values;
  int begin;
  int end;
  float scale;
  float score_limit = 0;  // If this soft cap is not 0, a score becomes limit * tanh(score / limit).
  // The mask is [token][position] in F16, and is added to the scores. Minus infinity hides a
  // position.
  const uint16_t* mask = nullptr;
  int64_t mask_stride = 0;
  // This maps each position to a row of the cache. If it is null, position i is row i.
  const int32_t* places = nullptr;
  const float* sinks = nullptr;  // `sinks` and `log2_sums` mean the same as in AttentionTask.
  float* log2_sums = nullptr;
  uint8_t* scratch = nullptr;
  // A causal task has no mask and no places. The next three then mean the same as in AttentionTask.
  bool is_causal = false;
  int first_position = 0;
  int window = 0;
  const int* pages = nullptr;
};

struct StridedAttentionKernels {
  int64_t (*scratch_bytes)(const StridedAttentionTask& task);
  void (*attend)(const StridedAttentionTask& task);
};

}  // namespace dyno
