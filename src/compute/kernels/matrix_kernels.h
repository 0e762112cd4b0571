#pragma once

#include <cstdint>

#include "model/quant/weight_layout.h"

namespace dyno {

// A matmul task may start at any multiple of this many rows. Packed matrices are padded to it.
inline constexpr int kTileRows = 32;
// A matmul task needs at most this much scratch memory.
inline constexpr int64_t kMatmulScratchBytes = int64_t{320} * 1024;

// A slab's width is a multiple of this, which is a whole number of blocks of every weight type.
inline constexpr int kSlabColumnStep = 256;
inline constexpr int kFloatColumnStep = 64;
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
  const uint8_t* weights;  // The weights start at this task's first row.
  int rows;
  int columns;
  const uint8_t* const* inputs;  // Each token has a pointer to its prepared activations.
  int tokens;
  float* outputs;
  int64_t output_stride;  // Tokens are this many floats apart.
  bool accumulate;
  uint8_t* scratch;
  MatmulTiling tiling;
  // A streamed task on repacked weights may take only these columns, and then reads no row beyond
  // its own. An end of 0 means all. The first is a multiple of kSlabColumnStep, or for float
  // weights of kFloatColumnStep.
  int first_column = 0;
  int end_column = 0;
};

struct MatrixKernels {
  // Returns the size of kTileRows rows.
  int64_t (*tile_bytes)(int columns);
  // Repacks up to kTileRows rows from the GGUF layout, without loss. Kernels that work in place
  // take the stored rows as their tiles, and need not have this.
  void (*pack_tile)(const uint8_t* stored, int rows, int columns, uint8_t* packed);

  int64_t (*input_bytes)(int columns);
  // Converts one token's activations to the form that `multiply` reads. Weight types that share
  // this function can share its output. A row may be converted in ranges that start at multiples of
  // kSlabColumnStep.
  void (*prepare_input)(const float* values, int columns, uint8_t* prepared);

  void (*multiply)(const MatmulTask& task);

  MatmulTiling default_tiling;  // No tiling may exceed this one's slab or tile.
  int slab_bytes_per_column;
};

// Returns null for a type that it has no kernels for.
using MatrixFinder = const MatrixKernels*(TensorType weight_type, WeightLayout layout);

// Applies a LoRA update to one token: outputs += B * (A * input).
struct LowRankKernels {
  // Computes hidden = A * input, which has `rank` values. A is [rank][column].
  void (*multiply_a)(const float* lora_a, int rank, int columns, const float* input, float* hidden);
  // Computes outputs += B * hidden. B is [tile][rank][kTileRows], padded to whole tiles.
  void (*accumulate_b)(const float* lora_b, int rank, int rows, const float* hidden,
                       float* outputs);
};

}  // namespace dyno
