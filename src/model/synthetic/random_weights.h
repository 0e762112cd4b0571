#pragma once

#include <cstdint>

#include "base/random.h"
#include "model/quant/tensor_type.h"

namespace dyno {

// Writes `count` weights of mean zero and about this standard deviation. A quantized block gets
// random bits and a suitable scale, which is as fast as a disk and makes every code occur.
void fill_random_weights(TensorType type, int64_t count, float deviation, Random& random,
                         uint8_t* stored);

}  // namespace dyno
