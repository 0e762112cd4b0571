#pragma once

#include <span>
#include <string>

namespace dyno {

class GgufModel;

// A summary of a model's dimensions, in which whatever the model lacks is zero. ModelSpec has the
// figures of each layer.
struct ModelShape {
  std::string name{};
  std::string architecture{};
  int layers = 0;  // Draft (MTP) layers are counted too.
  int hidden = 0;
  int feed_forward = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  bool tied_embeddings = false;
  int experts = 0;
  int active_experts = 0;
  int expert_feed_forward = 0;
  int sliding_window = 0;
  int trained_context = 0;
};

// Reads a model of any architecture. Where a figure differs by layer, this gives the largest.
ModelShape read_shape(const GgufModel& model);

// Returns the published shapes of all families, which are those that synthetic models can take.
std::span<const ModelShape> known_shapes();

}  // namespace dyno
