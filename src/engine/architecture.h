#pragma once

#include "kernels/kernel_set.h"
#include "model/gguf_model.h"
#include "model/model_shape.h"

namespace dyno {

// What a model's header says about its forward pass.
struct Architecture {
  ModelShape shape;
  RopePairing pairing = RopePairing::kAdjacent;
  bool normalizes_heads = false;  // Queries and keys, before RoPE.
  float norm_epsilon = 0;
  float attention_scale = 1;
};

// Throws Unavailable for an architecture that the engine lacks.
Architecture read_architecture(const GgufModel& model);

}  // namespace dyno
