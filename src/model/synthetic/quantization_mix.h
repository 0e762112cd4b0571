#pragma once

#include <string_view>

#include "model/arch/model_shape.h"
#include "model/arch/tensor_list.h"
#include "model/quant/tensor_type.h"

namespace dyno {

// A name such as Q4_K_M stands for a mix of types, with more bits where they matter most. These
// follow llama-quantize's choices for a dense model, so that a synthetic file reads as many bytes
// per token as a real one.
struct QuantizationMix {
  std::string_view name;
  int file_type;  // This is the value of general.file_type.
  TensorType usual;
  TensorType head;
  TensorType richer;  // The matrices that are most sensitive to rounding get this type.
  bool richer_in_every_layer;
};

// Accepts any letter case. Throws UsageError, which lists the names.
const QuantizationMix& find_mix(std::string_view name);

// Returns the type that the mix gives to one matrix.
TensorType choose_type(const QuantizationMix& mix, const ModelShape& shape,
                       const TensorSpec& matrix);

}  // namespace dyno
