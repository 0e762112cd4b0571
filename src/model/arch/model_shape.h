#pragma once

#include <span>
#include <string>

namespace dyno {

class GgufModel;

// The dimensions of a transformer. What a model does not have is zero.
struct ModelShape {
  std::string name;
  std::string architecture;
  int layers = 0;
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

// Throws unless a header's figure is small enough to compute with. `what` names it.
int checked_dimension(double value, std::string_view what, const GgufModel& model);

// Works for any architecture. Where a figure differs by layer, it gives the largest.
ModelShape read_shape(const GgufModel& model);

// The shapes that synthetic models can take.
std::span<const ModelShape> known_shapes();

}  // namespace dyno
