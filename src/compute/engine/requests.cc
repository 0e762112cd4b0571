#include "compute/engine/requests.h"

#include <algorithm>

#include "base/text.h"
#include "compute/kernels/kernel_set.h"

namespace dyno {
namespace {

// The public API has an enum of its own, since its headers can include nothing of ours.
ExpertActivation expert_activation(GateActivation activation) {
  if (activation == GateActivation::kSilu) return ExpertActivation::kSilu;
  return activation == GateActivation::kGeluTanh ? ExpertActivation::kGeluTanh
                                                 : ExpertActivation::kClampedSwiglu;
}

// Returns the multiply-adds that the request does for one token.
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

std::string ModelRequests::format_of(TensorRole matrix, int layer) const {
  return to_lower(type_name(model_.require(weight_name(matrix, layer)).type));
}

Request ModelRequests::decode_attention(const AttentionDimensions& sizes) const {
  const bool is_paged = cache_.sequences > 1 || sizes.window > 0;
  return bucketed(
      AttentionRequest{.family = is_paged ? AttentionFamily::kPaged : AttentionFamily::kContiguous,
                       .max_context = cache_.context,
                       .query_heads = sizes.heads,
                       .kv_heads = sizes.kv_heads,
                       .head_size = sizes.key_size,
                       .value_head_size = sizes.value_size,
                       .block_size = kCacheBlockPositions,
                       .kv_type = to_lower(type_name(cache_.type)),
                       .sliding_window = sizes.window});
}

LayerRequests ModelRequests::of_layer(int layer, Phase phase, int tokens) const {
  const LayerSpec& layer_spec = spec_.layers[layer];
  const int hidden = spec_.shape.hidden;
  tokens = bucket_tokens(tokens);
  // Of matrices that run as one matmul, the first is the largest, and its format stands for all.
  const auto dense = [&](DenseRole role, TensorRole first, int64_t inputs, int64_t outputs) {
    return DenseRequest{phase,
                        role,
                        tokens,
                        static_cast<int>(inputs),
                        static_cast<int>(outputs),
                        format_of(first, layer)};
  };
  const AttentionDimensions& sizes = std::get<AttentionSpec>(layer_spec.mixer).dimensions;
  LayerRequests requests;
  requests.query_key_value = dense(DenseRole::kAttentionQkv, TensorRole::kQuery, hidden,
                                   sizes.query_width() + sizes.key_width() + sizes.value_width());
  if (phase == Phase::kDecode) requests.attention = decode_attention(sizes);
  requests.attention_output = dense(DenseRole::kAttentionOutput, TensorRole::kAttentionOutput,
                                    sizes.output_width(), hidden);
  if (const auto* experts = std::get_if<ExpertsFfnSpec>(&layer_spec.ffn)) {
    requests.feed_forward =
        ExpertsRequest{.phase = phase,
                       .tokens = tokens,
                       .experts = experts->experts,
                       .active_experts = experts->active_experts,
                       .hidden_width = hidden,
                       .expert_width = experts->width,
                       .activation = expert_activation(experts->style.activation),
                       .storage = format_of(TensorRole::kExpertGate, layer)};
  } else {
    const int64_t width = std::get<DenseFfnSpec>(layer_spec.ffn).width;
    requests.feed_forward = dense(DenseRole::kGateAndUp, TensorRole::kGate, hidden, 2 * width);
    requests.down = dense(DenseRole::kDown, TensorRole::kDown, width, hidden);
  }
  return requests;
}

Request ModelRequests::of_head(int tokens) const {
  return DenseRequest{.phase = Phase::kDecode,
                      .role = DenseRole::kOutputHead,
                      .tokens = bucket_tokens(tokens),
                      .input_features = spec_.shape.hidden,
                      .output_features = spec_.shape.vocabulary,
                      .weight_format = format_of(spec_.head(), kNoLayer)};
}

std::vector<Request> ModelRequests::of_pass(Phase phase, int tokens) const {
  std::map<Request, double> weights;
  const Request head = of_head(phase == Phase::kDecode ? std::min(tokens, kLogitTokens) : 1);
  weights[head] = phase == Phase::kDecode ? weight_of(head) : 0;
  for (int layer = 0; layer < spec_.layer_count(); ++layer) {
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
