#include "compute/engine/weights.h"

#include <unordered_set>

#include "base/error.h"

namespace dyno {
namespace {

class Uploader {
 public:
  Uploader(const GgufModel& model, const LoraAdapter* adapter, const Architecture& architecture,
           Device& device)
      : model_(model),
        adapter_(adapter),
        architecture_(architecture),
        shape_(architecture.shape),
        device_(device) {}

  Weights upload() {
    Weights weights;
    weights.embedding = &require("token_embd.weight", shape_.hidden, shape_.vocabulary);
    if (adapter_ != nullptr) weights.embedding_update = adapter_->read_update("token_embd.weight");
    if (const Tensor* factors = model_.find("rope_freqs.weight")) {
      weights.rope_factors = read_floats(require("rope_freqs.weight", factors->shape[0]));
    }
    for (int layer = 0; layer < shape_.layers; ++layer) {
      weights.layers.push_back(upload_layer(fmt::format("blk.{}.", layer)));
    }
    weights.output_norm = norm("output_norm", shape_.hidden);
    weights.head =
        linear(shape_.tied_embeddings ? "token_embd" : "output", shape_.hidden, shape_.vocabulary);
    for (const Tensor& tensor : model_.tensors()) {
      if (used_.contains(&tensor)) continue;
      throw Unavailable(
          "this {} model has a tensor that our engine does not know: {}. Use --backend "
          "llama-bench for it.",
          shape_.architecture, tensor.name);
    }
    return weights;
  }

 private:
  const Tensor& require(const std::string& name, int64_t columns, int64_t rows = 1,
                        int64_t experts = 1) {
    const Tensor* tensor = &require_tensor(model_, name);
    if (tensor->shape != std::array<int64_t, 4>{columns, rows, experts, 1}) {
      throw Error(
          "{} is damaged: {} is {} x {} x {} and should be {} x {} x {}. Download or convert "
          "it again.",
          model_.path().string(), name, tensor->shape[0], tensor->shape[1], tensor->shape[2],
          columns, rows, experts);
    }
    used_.insert(tensor);
    return *tensor;
  }

  const float* upload_floats(const std::string& name, int size, int rows = 1) {
    const std::vector<float> values = read_floats(require(name, size, rows));
    float* target = device_.allocate(std::ssize(values));
    device_.write(values, target);
    return target;
  }

  Norm norm(const std::string& name, int size) {
    return {upload_floats(name + ".weight", size), architecture_.norm_epsilon};
  }

  const Matrix* matrix(const std::string& name, int columns, int rows, int experts = 1) {
    const Tensor& tensor = require(name + ".weight", columns, rows, experts);
    // An update of the embedding is trained on its lookups, and leaves a tied head as it is.
    const bool may_adapt = adapter_ != nullptr && name != "token_embd";
    const auto update = may_adapt ? adapter_->read_update(tensor.name) : std::nullopt;
    return device_.upload(tensor, update ? &*update : nullptr);
  }

  Linear linear(const std::string& name, int columns, int rows, int experts = 1) {
    const bool has_bias = model_.find(name + ".bias") != nullptr;
    return {matrix(name, columns, rows, experts),
            has_bias ? upload_floats(name + ".bias", rows, experts) : nullptr};
  }

  FeedForward feed_forward(const std::string& prefix) {
    const bool routed = shape_.experts > 0;
    const std::string suffix = routed ? "_exps" : "";
    const int width = routed ? shape_.expert_feed_forward : shape_.feed_forward;
    const int experts = routed ? shape_.experts : 1;
    return {.gate = linear(prefix + "ffn_gate" + suffix, shape_.hidden, width, experts),
            .up = linear(prefix + "ffn_up" + suffix, shape_.hidden, width, experts),
            .down = linear(prefix + "ffn_down" + suffix, width, shape_.hidden, experts),
            .activation = architecture_.activation,
            .router = routed ? linear(prefix + "ffn_gate_inp", shape_.hidden, experts) : Linear{},
            .active_experts = shape_.active_experts};
  }

  LayerWeights upload_layer(const std::string& prefix) {
    const int queries = shape_.heads * shape_.head_size;
    const int keys = shape_.kv_heads * shape_.head_size;
    const auto head_norm = [&](const char* role) {
      return architecture_.normalizes_heads ? norm(prefix + role, shape_.head_size) : Norm{};
    };
    const auto branch_norm = [&](const char* role) {
      return architecture_.normalizes_branches ? norm(prefix + role, shape_.hidden) : Norm{};
    };
    return {.attention_norm = norm(prefix + "attn_norm", shape_.hidden),
            .query = linear(prefix + "attn_q", shape_.hidden, queries),
            .key = linear(prefix + "attn_k", shape_.hidden, keys),
            .value = linear(prefix + "attn_v", shape_.hidden, keys),
            .output = linear(prefix + "attn_output", queries, shape_.hidden),
            .query_norm = head_norm("attn_q_norm"),
            .key_norm = head_norm("attn_k_norm"),
            .sinks = architecture_.has_sinks
                         ? upload_floats(prefix + "attn_sinks.weight", shape_.heads)
                         : nullptr,
            .attention_branch_norm = branch_norm("post_attention_norm"),
            .feed_forward_norm = norm(prefix + architecture_.feed_forward_norm, shape_.hidden),
            .feed_forward = feed_forward(prefix),
            .feed_forward_branch_norm = branch_norm("post_ffw_norm")};
  }

  const GgufModel& model_;
  const LoraAdapter* adapter_;
  const Architecture& architecture_;
  const ModelShape& shape_;
  Device& device_;
  std::unordered_set<const Tensor*> used_;
};

}  // namespace

Weights upload_weights(const GgufModel& model, const LoraAdapter* adapter,
                       const Architecture& architecture, Device& device) {
  return Uploader(model, adapter, architecture, device).upload();
}

}  // namespace dyno
