#pragma once

#include <cstdint>

#include "model/quant/tensor_type.h"

// What happens to a key or a value on its way into a KV cache. This is compiled once, so that every
// instruction set rounds alike.
namespace dyno {

// Stores `size` values in the GGUF layout of one of kCacheTypes.
void quantize_cache_row(TensorType type, const float* values, int size, uint8_t* stored);

inline constexpr int kMinHadamardSpan = 64;

// Multiplies each run of `span` values by the orthonormal Walsh-Hadamard matrix, which is its own
// inverse. `span` must be a power of two from kMinHadamardSpan up. `output` may be `input`.
void hadamard_transform(const float* input, int size, int span, float* output);

}  // namespace dyno
