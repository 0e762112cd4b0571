#pragma once

#include <cstdint>

#include "model/arch/activation.h"
#include "model/quant/tensor_type.h"

// The kernels that each instruction set provides. A kernel allocates nothing, starts no thread and
// keeps no state: its caller divides the work and lends it scratch memory, aligned to 64 bytes.
namespace dyno {

// A matmul task may start at any multiple of this many rows. Packed matrices are padded to it.
inline constexpr int kTileRows = 32;
// A matmul task needs at most this much scratch memory.
inline constexpr int64_t kMatmulScratchBytes = int64_t{320} * 1024;

// A slab's width is a multiple of this, which is a whole number of blocks of every weight type.
inline constexpr int kSlabColumnStep = 256;
// Striping applies only up to this many tokens.
inline constexpr int kMaxStripedTokens = 2;

// How a matmul traverses its weights. Every choice gives the same answer, except for the order of
// summation.
struct MatmulTiling {
  // Up to this many tokens, weights are unpacked in registers as they stream from memory (GEMV).
  int streamed_tokens;
  int prefetch_bytes;  // The software prefetch runs this far ahead of that stream.
  // With more tokens (GEMM), a slab of `slab_columns` columns is expanded once, and the tokens pass
  // over it `tile_tokens` at a time.
  int slab_columns;
  int tile_tokens;
  // If this is not 0, a matmul of one or two tokens reads several distant ranges of rows (stripes)
  // at once. The hardware prefetcher runs only so far ahead of each stream, so on some processors
  // more streams reach more bandwidth. On others they cost a third of the speed.
  int striped = 1;
};

// outputs[token][row] (+)= weights[row] . inputs[token]
struct MatmulTask {
  const uint8_t* weights;  // The packed weights start at this task's first row.
  int rows;
  int columns;
  const uint8_t* const* inputs;  // Each token has a pointer to its prepared activations.
  int tokens;
  float* outputs;
  int64_t output_stride;  // Tokens are this many floats apart.
  bool accumulate;
  uint8_t* scratch;
  MatmulTiling tiling;
};

struct MatrixKernels {
  // Returns the size of kTileRows packed rows.
  int64_t (*tile_bytes)(int columns);
  // Repacks up to kTileRows rows from the GGUF layout, without loss.
  void (*pack_tile)(const uint8_t* stored, int rows, int columns, uint8_t* packed);

  int64_t (*input_bytes)(int columns);
  // Converts one token's activations to the form that `multiply` reads. Weight types that share
  // this function can share its output.
  void (*prepare_input)(const float* values, int columns, uint8_t* prepared);

  void (*multiply)(const MatmulTask& task);

  MatmulTiling default_tiling;  // No tiling may exceed this one's slab or tile.
  int slab_bytes_per_column;
};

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
};

struct AttentionKernels {
  int64_t (*block_bytes)(int head_size);
  void (*store)(const float* key, const float* value, int head_size, int position, uint8_t* cache);
  int64_t (*scratch_bytes)(int tokens_times_heads, int head_size);
  void (*attend)(const AttentionTask& task);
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
};

struct StridedAttentionKernels {
  int64_t (*scratch_bytes)(const StridedAttentionTask& task);
  void (*attend)(const StridedAttentionTask& task);
};

// Which two values of a head RoPE rotates as a pair.
enum class RopePairing { kAdjacent, kHalves };

// These are the constants of GateActivation::kClampedSwiglu.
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

// Applies a LoRA update to one token: outputs += B * (A * input).
struct LowRankKernels {
  // Computes hidden = A * input, which has `rank` values. A is [rank][column].
  void (*multiply_a)(const float* lora_a, int rank, int columns, const float* input, float* hidden);
  // Computes outputs += B * hidden. B is [tile][rank][kTileRows], padded to whole tiles.
  void (*accumulate_b)(const float* lora_b, int rank, int rows, const float* hidden,
                       float* outputs);
};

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
};

struct KernelSet {
  const char* name;
  // These return null for a type that is not in kWeightTypes or kCacheTypes, respectively.
  const MatrixKernels* (*matrix)(TensorType weight_type);
  const AttentionKernels* (*attention)(TensorType cache_type);
  StridedAttentionKernels strided_attention;
  RowKernels row;
  LowRankKernels low_rank;
  ProbeKernels probe;
};

// The kernels that an int8 extension (AVX-VNNI, I8MM) replaces in its base set.
struct IntegerKernels {
  const char* name;
  // This returns null for a weight type that multiplies float activations.
  const MatrixKernels* (*matrix)(TensorType weight_type);
  int64_t (*integer_peak)(int rounds);
};

// The kernels that a BF16 dot product instruction replaces.
struct BfloatKernels {
  MatrixKernels matrix;
  int64_t (*peak)(int rounds);
};

// Each of these is built only for its architecture, and may be used only if instruction_sets.h
// offers it.
extern const KernelSet kReferenceKernels;
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvx512Kernels;
extern const KernelSet kNeonKernels;
extern const IntegerKernels kAvxVnniKernels;
extern const IntegerKernels kI8mmKernels;
extern const BfloatKernels kAvx512BfloatKernels;

}  // namespace dyno
