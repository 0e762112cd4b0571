#pragma once

#include "compute/kernels/kernel_set.h"

// The arguments that the shared CPU operations have in common with the engine's Device interface.
namespace dyno {

// A weight matrix in a device's own layout, or one such matrix for each expert.
struct Matrix {
  int rows = 0;
  int columns = 0;
};

// This is RMSNorm, or LayerNorm if it has biases. Without weights, no norm is applied.
struct Norm {
  const float* weights = nullptr;
  float epsilon = 0;
  const float* biases = nullptr;
};

// The parameters of RoPE for the tokens of one step.
struct Rotation {
  const float* angles = nullptr;  // Each token has `pairs` cosines, then as many sines.
  int pairs = 0;
  RopePairing pairing = RopePairing::kAdjacent;
  // The next three describe the same angles, for a device that computes them itself. Only kernel
  // benchmarks set them.
  int first_position = 0;
  float base = 0;
  float frequency_scale = 1;
};

// The activations that enter a step, with one row for each token.
struct Input {
  const float* values = nullptr;
  int tokens = 0;
  Norm norm{};  // The step applies it as it reads, and leaves `values` unchanged.
};

// A tuning plan in a device's own form. Wherever one is passed, null selects the heuristic.
struct DevicePlan {};

}  // namespace dyno
