#include "compute/kernels/cache_rows.h"

#include <cmath>

#include "model/quant/quantize.h"

namespace dyno {

void quantize_cache_row(TensorType type, const float* values, int size, uint8_t* stored) {
  quantize(type, {values, values + size}, stored);
}

void hadamard_transform(const float* input, int size, int span, float* output) {
  // The first two rounds of butterflies are one pass, so that the others are over whole vectors.
  const float scale = 1 / std::sqrt(static_cast<float>(span));
  for (int first = 0; first < size; first += 4) {
    const float low_sum = input[first] + input[first + 1];
    const float low_difference = input[first] - input[first + 1];
    const float high_sum = input[first + 2] + input[first + 3];
    const float high_difference = input[first + 2] - input[first + 3];
    output[first] = (low_sum + high_sum) * scale;
    output[first + 1] = (low_difference + high_difference) * scale;
    output[first + 2] = (low_sum - high_sum) * scale;
    output[first + 3] = (low_difference - high_difference) * scale;
  }
  for (int64_t distance = 4; distance < span; distance *= 2) {
    for (float* low = output; low < output + size; low += 2 * distance) {
      for (int64_t index = 0; index < distance; ++index) {
        const float sum = low[index] + low[index + distance];
        low[index + distance] = low[index] - low[index + distance];
        low[index] = sum;
      }
    }
  }
}

}  // namespace dyno
