#pragma once

#include <span>
#include <vector>

#include "compute/engine/layers/embedding_table.h"
#include "compute/engine/layers/residual_stream.h"
#include "compute/engine/weight_loader.h"

namespace dyno {

// The per-layer embeddings of Gemma 4's E models. Each token has a short vector for each layer,
// which the layer gates by the residual stream and adds to it.
class LayerEmbeddings {
 public:
  LayerEmbeddings(WeightLoader& loader, ResidualStream& stream);

  // Computes the vectors for a pass. The stream must hold the tokens' ordinary embeddings.
  void start_pass(std::span<const int> tokens);
  void run(int layer);

 private:
  struct Layer {
    Linear gate;
    Linear output;
    Norm post_norm;
  };

  Device& device_;
  ResidualStream& stream_;
  int size_;
  EmbeddingTable table_;
  Linear projection_;
  Norm projection_norm_;
  std::vector<Layer> layers_;
  float* vectors_ = nullptr;    // [token][layer][size]
  float* projected_ = nullptr;  // [token][layer][size]
  float* gates_ = nullptr;
};

}  // namespace dyno
