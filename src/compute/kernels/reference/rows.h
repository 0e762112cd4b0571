#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "compute/kernels/row_kernels.h"

namespace dyno::reference {

inline void rms_norm(const float* input, const float* weights, int size, float epsilon,
                     float* output) {
  double squares = 0;
  for (int index = 0; index < size; ++index) squares += double{input[index]} * input[index];
  const double factor = 1 / std::sqrt(squares / size + epsilon);
  for (int index = 0; index < size; ++index) {
    output[index] = static_cast<float>(input[index] * factor * weights[index]);
  }
}

inline void layer_norm(const float* input, const float* weights, const float* biases, int size,
                       float epsilon, float* output) {
  const double mean = std::accumulate(input, input + size, 0.0) / size;
  double squares = 0;
  for (int index = 0; index < size; ++index) squares += std::pow(input[index] - mean, 2);
  const double factor = 1 / std::sqrt(squares / size + epsilon);
  for (int index = 0; index < size; ++index) {
    output[index] =
        static_cast<float>((input[index] - mean) * factor * weights[index] + biases[index]);
  }
}

inline void rope(float* head, const float* angles, int pairs, RopePairing pairing) {
  for (int pair = 0; pair < pairs; ++pair) {
    const int first = pairing == RopePairing::kAdjacent ? 2 * pair : pair;
    const int second = pairing == RopePairing::kAdjacent ? first + 1 : first + pairs;
    const double real = head[first];
    const double imaginary = head[second];
    head[first] = static_cast<float>(real * angles[pair] - imaginary * angles[pairs + pair]);
    head[second] = static_cast<float>(real * angles[pairs + pair] + imaginary * angles[pair]);
  }
}

inline void gate(float* gates, const float* ups, int size, GateActivation activation) {
  for (int index = 0; index < size; ++index) {
    if (activation == GateActivation::kClampedSwiglu) {
      const double limited = std::min(gates[index], kSwigluLimit);
      gates[index] = static_cast<float>(limited / (1 + std::exp(-kSwigluSlope * limited)) *
                                        (std::clamp(ups[index], -kSwigluLimit, kSwigluLimit) + 1));
      continue;
    }
    const double value = gates[index];
    const double cubic = std::sqrt(2 / std::numbers::pi) * (value + 0.044715 * std::pow(value, 3));
    const double activated = activation == GateActivation::kSilu
                                 ? value / (1 + std::exp(-value))
                                 : value / 2 * (1 + std::tanh(cubic));
    gates[index] = static_cast<float>(activated * ups[index]);
  }
}

inline void add_scaled(float* sums, const float* values, float factor, int size) {
  for (int index = 0; index < size; ++index) sums[index] += factor * values[index];
}

inline void scale(float* values, float factor, int size) {
  for (int index = 0; index < size; ++index) values[index] *= factor;
}

inline void sigmoid_gate(float* values, const float* gates, int size) {
  for (int index = 0; index < size; ++index) {
    values[index] = static_cast<float>(values[index] / (1 + std::exp(-double{gates[index]})));
  }
}

inline void soft_cap(const float* input, float cap, int size, float* output) {
  for (int index = 0; index < size; ++index) output[index] = cap * std::tanh(input[index] / cap);
}

inline constexpr RowKernels kRowKernels{rms_norm,   layer_norm, rope,         gate,
                                        add_scaled, scale,      sigmoid_gate, soft_cap};

}  // namespace dyno::reference
