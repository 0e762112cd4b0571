#pragma once

#include <optional>
#include <vector>

#include "compute/engine/architecture.h"
#include "dyno/plans.h"

namespace dyno {

struct CacheOptions {
  int context = 0;  // The most positions of each sequence.
  TensorType type = TensorType::kF16;
  int sequences = 1;
};

struct LayerRequests {
  Request query_key_value;
  std::optional<Request> attention;  // Only in a decode step.
  Request attention_output;
  Request feed_forward;         // Gate and up, or the experts.
  std::optional<Request> down;  // Not with experts.
};

// What a model's passes ask of a device, from its header alone. Every request is bucketed.
class ModelRequests {
 public:
  ModelRequests(const GgufModel& model, const Architecture& architecture, const CacheOptions& cache)
      : model_(model), architecture_(architecture), cache_(cache) {}

  LayerRequests of_layer(int layer, Phase phase, int tokens) const;
  Request of_head(int tokens) const;

  // All that a pass makes, once each, the heaviest first. A prompt's last token goes through the
  // head alone.
  std::vector<Request> of_pass(Phase phase, int tokens) const;

 private:
  std::string format_of(const std::string& matrix) const;

  const GgufModel& model_;
  const Architecture& architecture_;
  CacheOptions cache_;
};

// The requests in order of their multiply-adds.
std::vector<Request> heaviest_first(const std::map<Request, double>& weights);

}  // namespace dyno
