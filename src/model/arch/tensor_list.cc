#include "model/arch/tensor_list.h"

#include <utility>

namespace dyno {
namespace {

// A synthetic file's bytes depend on the order in which tensors are added here.
class TensorLister {
 public:
  TensorLister(const ModelSpec& spec, int layer)
      : spec_(spec), hidden_(spec.shape.hidden), layer_(layer) {}

  std::vector<TensorSpec> list() && {
    if (layer_ == kNoLayer) {
      add_outer_tensors();
    } else {
      add_layer(spec_.layers[layer_]);
    }
    return std::move(tensors_);
  }

 private:
  using enum TensorRole;

  void add(TensorRole role, std::vector<int64_t> shape, bool has_bias = false) {
    tensors_.push_back({role, layer_, std::move(shape), has_bias});
  }

  void add_outer_tensors() {
    add(kEmbedding, {hidden_, spec_.shape.vocabulary});
    add(kOutputNorm, {hidden_});
    if (!spec_.shape.tied_embeddings) add(kHead, {hidden_, spec_.shape.vocabulary});
  }

  void add_layer(const LayerSpec& layer) {
    add(kAttentionNorm, {hidden_});
    if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) add_attention(*attention);
    if (layer.norms.has_post_norms) add(kPostAttentionNorm, {hidden_});
    add(layer.norms.ffn_input, {hidden_});
    if (layer.norms.has_post_norms) add(kPostFfnNorm, {hidden_});
    if (const auto* dense = std::get_if<DenseFfnSpec>(&layer.ffn)) add_dense_ffn(*dense);
    if (const auto* experts = std::get_if<ExpertsFfnSpec>(&layer.ffn)) add_experts(*experts);
  }

  void add_attention(const AttentionSpec& attention) {
    const AttentionDimensions& sizes = attention.dimensions;
    const AttentionStyle& style = attention.style;
    add(kQuery, {hidden_, sizes.query_width()}, style.has_qkv_bias);
    add(kKey, {hidden_, sizes.key_width()}, style.has_qkv_bias);
    add(kValue, {hidden_, sizes.value_width()}, style.has_qkv_bias);
    add(kAttentionOutput, {sizes.output_width(), hidden_}, style.has_output_bias);
    if (style.qk_norm != QkNorm::kNone) {
      const bool is_per_head = style.qk_norm == QkNorm::kPerHead;
      add(kQueryNorm, {is_per_head ? sizes.key_size : sizes.query_width()});
      add(kKeyNorm, {is_per_head ? sizes.key_size : sizes.key_width()});
    }
    if (style.has_sinks) add(kSinks, {sizes.heads});
  }

  void add_dense_ffn(const DenseFfnSpec& ffn) {
    add(kGate, {hidden_, ffn.width}, ffn.style.has_bias);
    add(kUp, {hidden_, ffn.width}, ffn.style.has_bias);
    add(kDown, {ffn.width, hidden_}, ffn.style.has_bias);
  }

  void add_experts(const ExpertsFfnSpec& ffn) {
    add(kRouter, {hidden_, ffn.experts}, ffn.style.has_bias);
    add(kExpertGate, {hidden_, ffn.width, ffn.experts}, ffn.style.has_bias);
    add(kExpertUp, {hidden_, ffn.width, ffn.experts}, ffn.style.has_bias);
    add(kExpertDown, {ffn.width, hidden_, ffn.experts}, ffn.style.has_bias);
  }

  const ModelSpec& spec_;
  int64_t hidden_;
  int layer_;
  std::vector<TensorSpec> tensors_;
};

}  // namespace

std::vector<TensorSpec> tensors_of_layer(const ModelSpec& spec, int layer) {
  return TensorLister(spec, layer).list();
}

std::vector<TensorSpec> tensors_of_model(const ModelSpec& spec) {
  std::vector<TensorSpec> all = tensors_of_layer(spec, kNoLayer);
  for (int layer = 0; layer < spec.layer_count(); ++layer) {
    for (TensorSpec& tensor : tensors_of_layer(spec, layer)) all.push_back(std::move(tensor));
  }
  return all;
}

}  // namespace dyno
