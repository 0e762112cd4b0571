#include "compute/engine/requests.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

ExpertActivation expert_activation(GateActivation activation) {
  if (activation == GateActivation::kSilu) return ExpertActivation::kSilu;
  return activation == GateActivation::kGeluTanh ? ExpertActivation::kGeluTanh
                                                 : ExpertActivation::kClampedSwiglu;
}

// Multiply-adds for one token.
double weight_of(const Request& request) {
  if (const auto* dense = std::get_if<DenseRequest>(&request)) {
    return 1.0 * dense->input_features * dense->output_features;
  }
  if (const auto* experts = std::get_if<ExpertsRequest>(&request)) {
    return 3.0 * experts->active_experts * experts->hidden_width * experts->expert_width;
  }
  const auto& attention = std::get<AttentionRequest>(request);
  return 2.0 * attention.query_heads * attention.head_size *
         (attention.sliding_window > 0 ? attention.sliding_window : attention.max_context);
}

}  // namespace

std::string ModelRequests::format_of(const std::string& matrix) const {
  return to_lower(type_name(require_tensor(model_, matrix + ".weight").type));
}

LayerRequests ModelRequests::of_layer(int layer, Phase phase, int tokens) const {
  const ModelShape& shape = architecture_.shape;
  const std::string prefix = fmt::format("blk.{}.", layer);
  tokens = bucket_tokens(tokens);
  // Of matrices that run together, the first is the largest, and its format stands for all.
  const auto dense = [&](DenseRole role, const char* matrix, int inputs, int outputs) {
    return DenseRequest{phase, role, tokens, inputs, outputs, format_of(prefix + matrix)};
  };
  const int queries = shape.heads * shape.head_size;
  LayerRequests requests;
  requests.query_key_value = dense(DenseRole::kAttentionQkv, "attn_q", shape.hidden,
                                   queries + 2 * shape.kv_heads * shape.head_size);
  requests.attention_output =
      dense(DenseRole::kAttentionOutput, "attn_output", queries, shape.hidden);
  if (shape.experts > 0) {
    requests.feed_forward = ExpertsRequest{phase,
                                           tokens,
                                           shape.experts,
                                           shape.active_experts,
                                           shape.hidden,
                                           shape.expert_feed_forward,
                                           expert_activation(architecture_.activation),
                                           format_of(prefix + "ffn_gate_exps")};
  } else {
    requests.feed_forward =
        dense(DenseRole::kGateAndUp, "ffn_gate", shape.hidden, 2 * shape.feed_forward);
    requests.down = dense(DenseRole::kDown, "ffn_down", shape.feed_forward, shape.hidden);
  }
  if (phase == Phase::kDecode) {
    const int window = architecture_.windows[layer];
    const auto family =
        cache_.sequences > 1 || window > 0 ? AttentionFamily::kPaged : AttentionFamily::kContiguous;
    requests.attention = bucketed(AttentionRequest{
        family, cache_.context, shape.heads, shape.kv_heads, shape.head_size, shape.head_size,
        kCacheBlockPositions, to_lower(type_name(cache_.type)), window});
  }
  return requests;
}

Request ModelRequests::of_head(int tokens) const {
  const ModelShape& shape = architecture_.shape;
  return DenseRequest{
      Phase::kDecode,        DenseRole::kOutputHead,
      bucket_tokens(tokens), shape.hidden,
      shape.vocabulary,      format_of(shape.tied_embeddings ? "token_embd" : "output")};
}

std::vector<Request> ModelRequests::of_pass(Phase phase, int tokens) const {
  std::map<Request, double> weights;
  const Request head = of_head(phase == Phase::kDecode ? std::min(tokens, kLogitTokens) : 1);
  weights[head] = phase == Phase::kDecode ? weight_of(head) : 0;
  for (int layer = 0; layer < architecture_.shape.layers; ++layer) {
    const auto [inputs, attention, output, feed_forward, down] = of_layer(layer, phase, tokens);
    for (const std::optional<Request>& request :
         {{inputs}, attention, {output}, {feed_forward}, down}) {
      if (request) weights[*request] += weight_of(*request);
    }
  }
  return heaviest_first(weights);
}

std::vector<Request> heaviest_first(const std::map<Request, double>& weights) {
  std::vector<Request> requests;
  requests.reserve(weights.size());
  for (const auto& entry : weights) requests.push_back(entry.first);
  std::stable_sort(requests.begin(), requests.end(),
                   [&](const Request& left, const Request& right) {
                     return weights.at(left) > weights.at(right);
                   });
  return requests;
}

}  // namespace dyno
