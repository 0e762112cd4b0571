#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compute/engine/device.h"
#include "model/arch/model_spec.h"

namespace dyno {

// A norm that the layer does not have is left without weights, and so are the sinks.
struct AttentionWeights {
  Norm input_norm;
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  Norm query_norm;
  Norm key_norm;
  const float* sinks = nullptr;
  Norm post_norm;
};

struct FfnWeights {
  Norm input_norm;
  FeedForward matrices;
  Norm post_norm;
};

struct LayerWeights {
  AttentionWeights attention;
  FfnWeights ffn;
};

struct Weights {
  // The embedding stays in the file, because a pass reads only the rows of its tokens.
  const Tensor* embedding = nullptr;
  std::optional<LowRankUpdate> embedding_update;
  std::vector<float> rope_factors;
  std::vector<LayerWeights> layers;
  Norm output_norm;
  Linear head;
};

// Returns the layout for one matrix. An empty chooser repacks them all.
using LayoutChooser = std::function<WeightLayout(const Tensor&)>;

// Copies a model's weights to the device. It checks each tensor's shape against the spec, and that
// the model holds no tensor that the forward pass would ignore. `adapter` may be null.
Weights upload_weights(const GgufModel& model, const LoraAdapter* adapter, const ModelSpec& spec,
                       const LayoutChooser& choose_layout, Device& device);

}  // namespace dyno
