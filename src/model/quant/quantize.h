#pragma once

#include <cstdint>
#include <span>

#include "model/quant/tensor_type.h"

namespace dyno {

// Fills `values`, a whole number of blocks, from data in one of kWeightTypes.
void dequantize(TensorType type, const uint8_t* stored, std::span<float> values);

// Stores `values`, a whole number of blocks, as F32, F16, BF16, Q8_0 or Q4_0.
void quantize(TensorType type, std::span<const float> values, uint8_t* stored);

}  // namespace dyno
