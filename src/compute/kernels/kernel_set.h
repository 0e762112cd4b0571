#pragma once

#include <cstdint>

#include "model/quant/tensor_type.h"

// What one instruction set provides. A kernel allocates nothing, starts no thread and keeps no
// state: its caller divides the work and lends it scratch memory, aligned to 64 bytes.
namespace dyno {

// A caller may start a product at any multiple of this many rows, and pads packed rows to it.
inline constexpr int kTileRows = 32;
inline constexpr int64_t kMatmulScratchBytes = int64_t{320} * 1024;

inline constexpr int kSlabColumnStep = 256;  // Whole blocks of every type.
inline constexpr int kMaxStripedTokens = 2;

// How a product goes through its weights. Every choice gives the same answer, but for the order of
// its sums.
struct MatmulTiling {
  // Up to this many tokens, weights are unpacked in registers as they stream from memory.
  int streamed_tokens;
  int prefetch_bytes;  // How far ahead of that stream.
  // For more, a slab of this many columns is expanded once, and tokens pass over it in tiles.
  int slab_columns;
  int tile_tokens;
  // Unless 0, one or two tokens read their rows as several stripes side by side. The processor's
  // own prefetcher runs only so far ahead of each stream, so on some processors several keep more
  // of memory busy. On others they cost a third of the speed.
  int striped = 1;
};

// outputs[token][row] (+)= weights[row] . inputs[token]
struct MatmulTask {
  const uint8_t* weights;  // Packed, from the first row of this task.
  int rows;
  int columns;
  const uint8_t* const* inputs;  // One prepared input for each token.
  int tokens;
  float* outputs;
  int64_t output_stride;  // In floats, from one token to the next.
  bool accumulate;
  uint8_t* scratch;
  MatmulTiling tiling;
};

struct MatrixKernels {
  // The size of kTileRows packed rows.
  int64_t (*tile_bytes)(int columns);
  // Rearranges up to kTileRows rows, as a GGUF file stores them, without loss.
  void (*pack_tile)(const uint8_t* stored, int rows, int columns, uint8_t* packed);

  int64_t (*input_bytes)(int columns);
  // Weight types that share this function can share its output.
  void (*prepare_input)(const float* values, int columns, uint8_t* prepared);

  void (*multiply)(const MatmulTask& task);

  MatmulTiling default_tiling;  // Its slab and its tile are the largest that there can be.
  int slab_bytes_per_column;
};

// A KV head's cache is made of blocks, each for this many positions and zeroed at first.
inline constexpr int kCacheBlockPositions = 64;

// Causal attention of all the query heads that share one KV head, over part of its cache.
struct AttentionTask {
  const float* queries;  // [token][head][head_size]
  float* outputs;        // The same layout.
  int64_t query_stride;  // In floats, from one token to the next.
  int64_t output_stride;
  int tokens;
  int heads;
  int head_size;
  int first_position;  // Of the first token.
  const uint8_t* cache;
  int begin;  // The positions to attend to; begin is at the start of a block.
  int end;
  float scale;
  // Optional, [token][head]: log2 of each softmax's denominator, to merge the parts of a cache.
  float* log2_sums;
  uint8_t* scratch;
  const int* pages =
      nullptr;     // Where each block lies in the cache. Without them, blocks lie in order.
  int window = 0;  // If not 0, a token sees only this many positions, its own included.
  const float* sinks = nullptr;  // For each head, a score that takes a share and has no value.
};

struct AttentionKernels {
  int64_t (*block_bytes)(int head_size);
  void (*store)(const float* key, const float* value, int head_size, int position, uint8_t* cache);
  int64_t (*scratch_bytes)(int tokens_times_heads, int head_size);
  void (*attend)(const AttentionTask& task);
};

inline constexpr TensorType kStridedCacheTypes[] = {TensorType::kF16, TensorType::kBF16,
                                                    TensorType::kQ8_0, TensorType::kQ4_0};
inline constexpr int kStridedHeadStep = 16;

// Keys or values in another engine's cache: a row, as GGUF stores it, for each head and position.
struct StridedRows {
  const uint8_t* data;
  TensorType type;  // One of kStridedCacheTypes.
  int size;         // A multiple of kStridedHeadStep.
  int64_t position_bytes;
  int64_t head_bytes;
};

// Attention of neighbouring KV heads over part of such a cache, where a mask says who sees what.
struct StridedAttentionTask {
  const float* queries;
  int64_t query_stride;  // In floats, from one token to the next.
  int64_t query_head_stride;
  float* outputs;  // [token][head][value size]
  int64_t output_stride;
  int tokens;
  int kv_heads;
  int group;  // Query heads for each KV head.
  StridedRows keys;
  StridedRows values;
  int begin;
  int end;
  float scale;
  float score_limit = 0;  // If not 0, a score becomes limit * tanh(score / limit).
  // [token][position], in half precision, added to the scores. Minus infinity hides a position.
  const uint16_t* mask = nullptr;
  int64_t mask_stride = 0;
  const int32_t* places = nullptr;  // Each position's row in the cache. Without them, its own.
  const float* sinks = nullptr;     // These two as in AttentionTask.
  float* log2_sums = nullptr;
  uint8_t* scratch = nullptr;
};

struct StridedAttentionKernels {
  int64_t (*scratch_bytes)(const StridedAttentionTask& task);
  void (*attend)(const StridedAttentionTask& task);
};

// Which two values of a head RoPE turns together.
enum class RopePairing { kAdjacent, kHalves };

// The last is gpt-oss's: min(gate, 7) * sigmoid(1.702 * that) * (clamp(up, -7, 7) + 1).
enum class GateActivation { kSilu, kGeluTanh, kClampedSwiglu };
inline constexpr float kSwigluLimit = 7;
inline constexpr float kSwigluSlope = 1.702F;

struct RowKernels {
  // In both norms, `output` may be `input`.
  void (*rms_norm)(const float* input, const float* weights, int size, float epsilon,
                   float* output);
  void (*layer_norm)(const float* input, const float* weights, const float* biases, int size,
                     float epsilon, float* output);
  // `angles` holds `pairs` cosines, then as many sines.
  void (*rope)(float* head, const float* angles, int pairs, RopePairing pairing);
  // gates = activation(gates) * ups
  void (*gate)(float* gates, const float* ups, int size, GateActivation activation);
  // sums += factor * values
  void (*add_scaled)(float* sums, const float* values, float factor, int size);
};

// One token's LoRA update: outputs += up * (down * input).
struct LowRankKernels {
  // `down` is [rank][column]. Writes `rank` factors.
  void (*multiply_a)(const float* lora_a, int rank, int columns, const float* input, float* hidden);
  // `up` is [tile][rank][kTileRows], padded to whole tiles.
  void (*add_widened)(const float* lora_b, int rank, int rows, const float* hidden, float* outputs);
};

// Loops that do as much as the hardware allows, and return what proves that they ran.
struct ProbeKernels {
  static constexpr int kReadPatterns = 5;
  static constexpr int64_t kReadUnitWords = 1024;

  // The wrapping sum of `count` words, a multiple of kReadUnitWords.
  uint32_t (*read)(const uint32_t* words, int64_t count, int pattern);
  // Each returns the number of multiply-adds, as counted by the multiply-adds themselves.
  // `rounds` is at most 2^24, up to which a float counts exactly.
  int64_t (*float_peak)(int rounds);
  int64_t (*integer_peak)(int rounds);
  int64_t (*bfloat_peak)(int rounds) = nullptr;  // Where BF16 has an instruction of its own.
};

struct KernelSet {
  const char* name;
  // Null for a type that is not in kWeightTypes, or not in kCacheTypes.
  const MatrixKernels* (*matrix)(TensorType weight_type);
  const AttentionKernels* (*attention)(TensorType cache_type);
  StridedAttentionKernels strided_attention;
  RowKernels row;
  LowRankKernels low_rank;
  ProbeKernels probe;
};

// What an extension for byte products changes in the set that it extends.
struct IntegerKernels {
  const char* name;
  const MatrixKernels* (*matrix)(TensorType weight_type);  // Null for one that takes floats.
  int64_t (*integer_peak)(int rounds);
};

// What an instruction for BF16 products changes.
struct BfloatKernels {
  MatrixKernels matrix;
  int64_t (*peak)(int rounds);
};

// Each is built only for its architecture, and may be used only if instruction_sets.h offers it.
extern const KernelSet kReferenceKernels;
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvx512Kernels;
extern const KernelSet kNeonKernels;
extern const IntegerKernels kAvxVnniKernels;
extern const IntegerKernels kI8mmKernels;
extern const BfloatKernels kAvx512BfloatKernels;

}  // namespace dyno
