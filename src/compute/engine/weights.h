#pragma once

#include <vector>

#include "compute/engine/architecture.h"
#include "compute/engine/device.h"

namespace dyno {

struct LayerWeights {
  Norm attention_norm;
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  Norm query_norm;
  Norm key_norm;
  const float* sinks = nullptr;
  Norm attention_branch_norm;
  Norm feed_forward_norm;
  FeedForward feed_forward;
  Norm feed_forward_branch_norm;
};

struct Weights {
  const Tensor* embedding = nullptr;  // Stays in the file: a pass reads only its tokens' rows.
  std::optional<LowRankUpdate> embedding_update;
  std::vector<float> rope_factors;
  std::vector<LayerWeights> layers;
  Norm output_norm;
  Linear head;
};

// Checks each tensor's shape, and that the model holds none that the forward pass would ignore.
// `adapter` may be null.
Weights upload_weights(const GgufModel& model, const LoraAdapter* adapter,
                       const Architecture& architecture, Device& device);

}  // namespace dyno
