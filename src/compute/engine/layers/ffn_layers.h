#pragma once

#include <optional>
#include <vector>

#include "compute/engine/layers/residual_stream.h"
#include "compute/engine/plan_book.h"
#include "compute/engine/weight_loader.h"

namespace dyno {

// A model's feed-forward networks.
class FfnLayers {
 public:
  FfnLayers(WeightLoader& loader, ResidualStream& stream);

  void run(int index, const PlanBook::Layer& plans);

 private:
  struct Network {
    Norm input_norm;
    FeedForward weights;
    Norm output_norm{};  // Only networks that run side by side have this.
  };

  struct Layer {
    Network main;
    std::optional<Network> parallel{};
    Norm post_norm{};
  };

  static Layer load_layer(WeightLoader& loader, const LayerSpec& layer);
  // Runs one of two networks that are side by side, through its output norm.
  void run_beside(const Network& network, const Output& output, const FeedForwardPlans& plans);

  Device& device_;
  ResidualStream& stream_;
  std::vector<Layer> layers_;
  float* unnormalized_ = nullptr;  // A network's output waits here for its own norm.
};

}  // namespace dyno
