#pragma once

#include "model/arch/activation.h"

namespace dyno {

// Which two values of a head RoPE rotates as a pair.
enum class RopePairing { kAdjacent, kHalves };

// These are the constants of GateActivation::kClampedSwiglu.
inline constexpr float kSwigluLimit = 7;
inline constexpr float kSwigluSlope = 1.702F;

struct RowKernels {
  // In both norms, `output` may be `input`.
  void (*rms_norm)(const float* input, const float* weights, int size, float epsilon,
                   float* output);
  void (*layer_norm)(const float* input, const float* weights, const float* biases, int size,
                     float epsilon, float* output);
  // `angles` holds `pairs` cosines, then as many sines.
  void (*rope)(float* head, const float* angles, int pairs, RopePairing pairing);
  // gates = activation(gates) * ups
  void (*gate)(float* gates, const float* ups, int size, GateActivation activation);
  // sums += factor * values
  void (*add_scaled)(float* sums, const float* values, float factor, int size);
  // values *= factor
  void (*scale)(float* values, float factor, int size);
  // values *= sigmoid(gates)
  void (*sigmoid_gate)(float* values, const float* gates, int size);
  // output = cap * tanh(input / cap)
  void (*soft_cap)(const float* input, float cap, int size, float* output);
};

}  // namespace dyno
