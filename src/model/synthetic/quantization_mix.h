#pragma once

#include <string_view>

#include "model/arch/model_shape.h"
#include "model/quant/tensor_type.h"

namespace dyno {

// A name such as Q4_K_M stands for a mix of types, with more bits where they matter most. These
// follow llama-quantize's choices for a dense model, so that a synthetic file reads as many bytes
// a token as a real one.
struct QuantizationMix {
  std::string_view name;
  int file_type;  // The value of general.file_type.
  TensorType usual;
  TensorType head;
  TensorType richer;
  bool richer_in_every_layer;
};

// In any letter case. Throws UsageError with the list of names.
const QuantizationMix& find_mix(std::string_view name);

// The type of one matrix. `role` is its name without "blk.N." and ".weight".
TensorType choose_type(const QuantizationMix& mix, const ModelShape& shape, std::string_view role,
                       int layer, int64_t columns);

}  // namespace dyno
