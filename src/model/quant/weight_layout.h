#pragma once

#include <cstdint>

#include "model/quant/tensor_type.h"

namespace dyno {

// How the CPU kernels hold a weight matrix.
enum class WeightLayout {
  // The weights are copied into an order that suits the vector unit. Codebook types and TQ1_0 are
  // widened, without loss, into plain codes, and so grow.
  kRepacked,
  // The kernels read the GGUF blocks where they lie, so nothing is copied.
  kInPlace,
};

// Returns the size of `weights` values once the SIMD kernels have repacked them, apart from
// padding. For a type that is not in kWeightTypes, it returns the stored size.
int64_t repacked_bytes(TensorType type, int64_t weights);

// Returns true for the types that grow by more than a tenth when they are repacked.
bool is_widened(TensorType type);

}  // namespace dyno
