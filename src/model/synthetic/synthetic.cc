#include "model/synthetic/synthetic.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "model/cost/cost.h"
#include "model/synthetic/random_weights.h"
#include "model/synthetic/synthetic_vocabulary.h"

namespace dyno {
namespace {

constexpr int kLayerLimit = 512;  // llama.cpp's.
constexpr int kNoLayer = -1;

const ModelShape& find_shape(std::string_view name) {
  std::vector<std::string> names;
  for (const ModelShape& shape : known_shapes()) {
    if (equal_ignoring_case(shape.name, name)) return shape;
    names.push_back(shape.name);
  }
  throw UsageError("there is no shape called '{}'. Use one of: {}.", name, join(names, ", "));
}

void describe_dimensions(const ModelShape& shape, GgufWriter& writer) {
  const auto key = [&](std::string_view suffix) {
    return fmt::format("{}.{}", shape.architecture, suffix);
  };
  writer.set_integer(key("context_length"), 131072);
  writer.set_integer(key("vocab_size"), shape.vocabulary);
  writer.set_integer(key("block_count"), shape.layers);
  writer.set_integer(key("embedding_length"), shape.hidden);
  writer.set_integer(key("feed_forward_length"),
                     shape.experts > 0 ? shape.expert_feed_forward : shape.feed_forward);
  writer.set_integer(key("attention.head_count"), shape.heads);
  writer.set_integer(key("attention.head_count_kv"), shape.kv_heads);
  writer.set_integer(key("attention.key_length"), shape.head_size);
  writer.set_integer(key("attention.value_length"), shape.head_size);
  writer.set_integer(key("rope.dimension_count"), shape.head_size);
  writer.set_float(key("attention.layer_norm_rms_epsilon"), 1e-5F);
  writer.set_float(key("rope.freq_base"), 500000);
  if (shape.experts > 0) {
    writer.set_integer(key("expert_count"), shape.experts);
    writer.set_integer(key("expert_used_count"), shape.active_experts);
    writer.set_integer(key("expert_feed_forward_length"), shape.expert_feed_forward);
  }
  if (shape.sliding_window > 0) {
    writer.set_integer(key("attention.sliding_window"), shape.sliding_window);
  }
  if (shape.architecture == "granitemoe") writer.set_float(key("logit_scale"), 1);
}

class TensorLister {
 public:
  TensorLister(const SyntheticModel& model, GgufWriter& writer)
      : shape_(model.shape), mix_(*model.mix), writer_(writer) {}

  void add_all() {
    add_matrix("token_embd", {shape_.hidden, shape_.vocabulary});
    add_norm("output_norm", shape_.hidden);
    if (!shape_.tied_embeddings) add_matrix("output", {shape_.hidden, shape_.vocabulary});
    for (layer_ = 0; layer_ < shape_.layers; ++layer_) {
      add_attention();
      add_feed_forward();
    }
  }

 private:
  bool is(std::string_view architecture) const { return shape_.architecture == architecture; }

  std::string name(std::string_view role, std::string_view suffix) const {
    return layer_ == kNoLayer ? fmt::format("{}.{}", role, suffix)
                              : fmt::format("blk.{}.{}.{}", layer_, role, suffix);
  }

  void add_floats(const std::string& name, const std::vector<int64_t>& shape, float centre) {
    writer_.add_tensor(
        name, TensorType::kF32, shape,
        [random = Random(seeds_.next()), centre](int64_t count, uint8_t* stored) mutable {
          for (int64_t index = 0; index < count; ++index) {
            const float value = centre + 0.25F * random.symmetric();
            std::memcpy(stored + index * sizeof value, &value, sizeof value);
          }
        });
  }

  void add_norm(std::string_view role, int64_t size) {
    add_floats(name(role, "weight"), {size}, 1);
  }

  void add_matrix(std::string_view role, const std::vector<int64_t>& shape,
                  bool with_bias = false) {
    const TensorType type = choose_type(mix_, shape_, role, layer_, shape[0]);
    // Keeps activations near one, clear of overflow and of slow denormals.
    const float deviation = 1 / std::sqrt(static_cast<float>(shape[0]));
    writer_.add_tensor(name(role, "weight"), type, shape,
                       [=, random = Random(seeds_.next())](int64_t count, uint8_t* stored) mutable {
                         fill_random_weights(type, count, deviation, random, stored);
                       });
    if (with_bias) add_floats(name(role, "bias"), {shape.begin() + 1, shape.end()}, 0);
  }

  void add_attention() {
    const int64_t queries = int64_t{shape_.heads} * shape_.head_size;
    const int64_t keys = int64_t{shape_.kv_heads} * shape_.head_size;
    const bool biased = is("qwen2") || is("gpt-oss");
    add_norm("attn_norm", shape_.hidden);
    add_matrix("attn_q", {shape_.hidden, queries}, biased);
    add_matrix("attn_k", {shape_.hidden, keys}, biased);
    add_matrix("attn_v", {shape_.hidden, keys}, biased);
    add_matrix("attn_output", {queries, shape_.hidden}, is("gpt-oss"));
    if (is("qwen3") || is("qwen3moe") || is("gemma3") || is("olmoe")) {
      add_norm("attn_q_norm", is("olmoe") ? queries : shape_.head_size);
      add_norm("attn_k_norm", is("olmoe") ? keys : shape_.head_size);
    }
    if (is("gpt-oss")) add_floats(name("attn_sinks", "weight"), {shape_.heads}, 0);
    if (is("gpt-oss") || is("gemma3")) add_norm("post_attention_norm", shape_.hidden);
  }

  void add_feed_forward() {
    if (!is("gpt-oss")) add_norm("ffn_norm", shape_.hidden);
    if (is("gemma3")) add_norm("post_ffw_norm", shape_.hidden);
    if (shape_.experts == 0) {
      add_matrix("ffn_gate", {shape_.hidden, shape_.feed_forward});
      add_matrix("ffn_up", {shape_.hidden, shape_.feed_forward});
      add_matrix("ffn_down", {shape_.feed_forward, shape_.hidden});
      return;
    }
    const bool biased = is("gpt-oss");
    const int64_t width = shape_.expert_feed_forward;
    add_matrix("ffn_gate_inp", {shape_.hidden, shape_.experts}, biased);
    add_matrix("ffn_gate_exps", {shape_.hidden, width, shape_.experts}, biased);
    add_matrix("ffn_up_exps", {shape_.hidden, width, shape_.experts}, biased);
    add_matrix("ffn_down_exps", {width, shape_.hidden, shape_.experts}, biased);
  }

  const ModelShape& shape_;
  const QuantizationMix& mix_;
  GgufWriter& writer_;
  Random seeds_{1};
  int layer_ = kNoLayer;
};

}  // namespace

std::string SyntheticModel::name() const {
  return fmt::format("{}{}:{}{}", kSyntheticPrefix, shape.name, mix->name,
                     layers_changed ? fmt::format(":layers={}", shape.layers) : "");
}

SyntheticModel parse_synthetic(std::string_view text) {
  if (to_lower(text).starts_with(kSyntheticPrefix)) text.remove_prefix(kSyntheticPrefix.size());
  const std::vector<std::string_view> parts = split(text, ':');
  SyntheticModel model{.shape = find_shape(trim(parts[0]))};
  const int usual_layers = model.shape.layers;
  for (size_t index = 1; index < parts.size(); ++index) {
    constexpr std::string_view kLayers = "layers=";
    const std::string_view part = trim(parts[index]);
    if (to_lower(part).starts_with(kLayers)) {
      const int64_t layers = parse_integer(part.substr(kLayers.size())).value_or(0);
      // llama.cpp aborts on a model in which no layer attends to the whole cache.
      const int fewest = std::max(1, full_attention_period(model.shape.architecture));
      if (layers < fewest || layers > kLayerLimit) {
        throw UsageError("'{}' needs a whole number from {} to {} for {}.", part, fewest,
                         kLayerLimit, model.shape.name);
      }
      model.shape.layers = static_cast<int>(layers);
    } else if (model.mix == nullptr) {
      model.mix = &find_mix(part);
    } else {
      throw UsageError("'{}' is one part too many. The form is SHAPE[:QUANT][:layers=N].", part);
    }
  }
  if (model.mix == nullptr) {
    model.mix = &find_mix(model.shape.architecture == "gpt-oss" ? "MXFP4" : "Q4_K_M");
  }
  model.layers_changed = model.shape.layers != usual_layers;
  return model;
}

GgufWriter describe_synthetic(const SyntheticModel& model, bool with_vocabulary) {
  GgufWriter writer;
  writer.set_text("general.architecture", model.shape.architecture);
  writer.set_text("general.name", model.name());
  writer.set_text("general.description", "Random weights, for measuring speed only.");
  writer.set_integer("general.file_type", model.mix->file_type);
  writer.set_integer("general.quantization_version", 2);
  describe_dimensions(model.shape, writer);
  if (with_vocabulary) {
    add_synthetic_vocabulary(model.shape.vocabulary, writer);
  } else {
    writer.set_text("tokenizer.ggml.model", "no_vocab");
  }
  TensorLister(model, writer).add_all();
  return writer;
}

}  // namespace dyno
