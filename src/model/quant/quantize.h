#pragma once

#include <cstdint>
#include <span>

#include "model/quant/tensor_type.h"

namespace dyno {

// Fills `values`, a whole number of blocks, from data in one of kWeightTypes.
void dequantize(TensorType type, const uint8_t* stored, std::span<float> values);

// Stores `values`, a whole number of blocks, as F32 or one of kCacheTypes.
void quantize(TensorType type, std::span<const float> values, uint8_t* stored);

}  // namespace dyno
