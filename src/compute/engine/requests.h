#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "dyno/plans.h"
#include "model/arch/engine_support.h"
#include "model/arch/model_spec.h"

namespace dyno {

// A prompt is processed in batches of this size, as in llama.cpp.
inline constexpr int kBatchTokens = 512;
// A row of logits can take a megabyte, so a batch's rows are computed this many at a time.
inline constexpr int kLogitTokens = 32;

struct CacheOptions {
  int context = 0;  // Each sequence can hold this many positions.
  TensorType type = TensorType::kF16;
  int sequences = 1;
};

struct LayerRequests {
  Request query_key_value;
  std::optional<Request> attention;  // Only decode has a tunable attention.
  Request attention_output;
  Request feed_forward;         // This is the gate and up matmul, or all the work of the experts.
  std::optional<Request> down;  // Only a dense FFN has this.
};

// The tunable operations of a model that the engine runs, worked out from its header alone. Every
// request is bucketed. The model and its spec must outlive this object.
class ModelRequests {
 public:
  ModelRequests(const GgufModel& model, const ModelSpec& spec, const CacheOptions& cache)
      : model_(model), spec_(spec), cache_(cache) {}

  LayerRequests of_layer(int layer, Phase phase, int tokens) const;
  Request of_head(int tokens) const;

  // Returns each distinct request of one pass, the heaviest first. In prefill only the last token
  // goes through the head.
  std::vector<Request> of_pass(Phase phase, int tokens) const;

 private:
  std::string format_of(TensorRole matrix, int layer) const;
  Request decode_attention(const AttentionDimensions& sizes) const;

  const GgufModel& model_;
  const ModelSpec& spec_;
  CacheOptions cache_;
};

// Sorts requests by their weights, the heaviest first.
std::vector<Request> heaviest_first(const std::map<Request, double>& weights);

}  // namespace dyno
