#pragma once

#include "compute/kernels/cuda/warp.h"

// What happens to activations between matmuls. Several kernels end with these, to save a launch.
namespace dyno::cuda {

DYNO_DEVICE float sigmoid(float value) {
  return 1 / (1 + expf(-value));
}

DYNO_DEVICE float gated(float gate, float up, GateActivation activation) {
  float slope = 1;
  if (activation == GateActivation::kClampedSwiglu) {
    gate = smaller(gate, kSwigluLimit);
    up = larger(smaller(up, kSwigluLimit), -kSwigluLimit) + 1;
    slope = kSwigluSlope;
  } else if (activation == GateActivation::kGeluTanh) {
    // (1 + tanh x) / 2 is the sigmoid of 2x; the first number is 2 * sqrt(2 / pi).
    slope = 1.5957691F * (1 + 0.044715F * gate * gate);
  }
  return gate / (1 + expf(-slope * gate)) * up;
}

// Quantizes activations to RowForm::kBytes. The whole warp calls it, and each lane has `Count`
// adjacent values from column `first` on. Units beyond the row's end are not written.
template <int Count>
DYNO_DEVICE void write_bytes(const ByteRows& target, int64_t row, int first,
                             const Packet<float, Count>& values) {
  constexpr int kUnitLanes = 32 / Count;
  // Compared as bits, a NaN is the largest value, and so propagates into the matmul.
  uint32_t largest = 0;
  for (const float value : values.at) largest = larger(largest, bits_of_float(fabsf(value)));
  const float exact = float_of_bits(largest_over_lanes<kUnitLanes>(largest)) / 127;
  const float scale = float_of_bits(bits_of_float(exact) & ~3U);
  const float inverse = scale > 1e-30F ? 1 / scale : 0;
  Packet<int8_t, Count> codes;
  int sum = 0;
  DYNO_UNROLL
  for (int index = 0; index < Count; ++index) {
    const float scaled = values.at[index] * inverse;
    const int code = inverse > 0 ? static_cast<int>(rintf(scaled)) : 0;
    codes.at[index] = static_cast<int8_t>(code);
    sum += code;
  }
  const float half_sum = scale * static_cast<float>(sum_over_lanes<kUnitLanes / 2>(sum));
  const float other_sum = shuffle_xor(half_sum, kUnitLanes / 2);
  if (first >= 32 * target.units) return;
  Words* unit = target.packets + 3 * target.units * row + first / 32;
  reinterpret_cast<Packet<int8_t, Count>*>(unit + first / 16 % 2 *
                                                      target.units)[first % 16 / Count] = codes;
  if (first % 32 != 0) return;
  *reinterpret_cast<InputScale*>(unit + 2 * target.units) = {
      scale, half_sum + other_sum, {half_sum, other_sum}};
}

}  // namespace dyno::cuda
