#include "model/arch/tensor_list.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "model/arch/family.h"

namespace dyno {
namespace {

// A synthetic file's bytes depend on the order in which tensors are added here.
class TensorLister {
 public:
  TensorLister(const ModelSpec& spec, int layer)
      : spec_(spec), hidden_(spec.shape.hidden), list_{layer} {}

  std::vector<TensorSpec> list() && {
    if (list_.layer == kNoLayer) {
      add_outer_tensors();
    } else {
      add_layer(spec_.layers[list_.layer]);
      for (const TensorRole role : spec_.layers[list_.layer].fused_roles) fuse(role);
    }
    const Family& family = family_of(spec_.shape.architecture);
    if (family.edit_tensors != nullptr) family.edit_tensors(spec_, list_);
    return std::move(list_.tensors);
  }

 private:
  using enum TensorRole;

  void add(TensorRole role, std::vector<int64_t> shape, bool has_bias = false) {
    list_.add(role, std::move(shape), has_bias);
  }

  auto find(TensorRole role) {
    return std::find_if(list_.tensors.begin(), list_.tensors.end(),
                        [&](const TensorSpec& tensor) { return tensor.role == role; });
  }

  // Puts one tensor in the place of its parts, if the layer has them all.
  void fuse(TensorRole fused) {
    const std::span<const TensorRole> roles = parts_of(fused);
    if (std::any_of(roles.begin(), roles.end(),
                    [&](TensorRole role) { return find(role) == list_.tensors.end(); })) {
      return;
    }
    TensorSpec whole = *find(roles.front());
    whole.role = fused;
    whole.shape[1] = 0;
    for (const TensorRole role : roles) {
      const auto part = find(role);
      whole.parts.push_back({role, whole.shape[1], part->shape[1]});
      whole.shape[1] += part->shape[1];
      if (role != roles.front()) list_.tensors.erase(part);
    }
    *find(roles.front()) = std::move(whole);
  }

  void add_outer_tensors() {
    add(kEmbedding, {hidden_, spec_.shape.vocabulary});
    add(kOutputNorm, {hidden_});
    if (!spec_.shape.tied_embeddings) add(kHead, {hidden_, spec_.shape.vocabulary});
    if (spec_.has_rope_factors) add(kRopeFactors, {spec_.shape.head_size / 2});
    if (spec_.layer_embedding > 0) {
      const int64_t width = int64_t{spec_.layer_embedding} * spec_.layer_count();
      add(kLayerEmbedding, {width, spec_.shape.vocabulary});
      add(kLayerEmbeddingProjection, {hidden_, width});
      add(kLayerEmbeddingNorm, {spec_.layer_embedding});
    }
  }

  void add_layer(const LayerSpec& layer) {
    if (!std::holds_alternative<std::monostate>(layer.mixer)) add(kAttentionNorm, {hidden_});
    std::visit([this](const auto& mixer) { this->add_part(mixer); }, layer.mixer);
    if (layer.norms.has_post_norms) add(kPostAttentionNorm, {hidden_});
    if (!std::holds_alternative<std::monostate>(layer.ffn)) add(layer.norms.ffn_input, {hidden_});
    if (layer.norms.has_post_norms) add(kPostFfnNorm, {hidden_});
    std::visit([this](const auto& ffn) { this->add_part(ffn); }, layer.ffn);
    if (layer.parallel_ffn) {
      add_part(*layer.parallel_ffn);
      for (const TensorRole norm : {kPostDenseNorm, kRouterNorm, kExpertsNorm, kPostExpertsNorm}) {
        add(norm, {hidden_});
      }
    }
    if (spec_.layer_embedding > 0) {
      add(kLayerEmbeddingGate, {hidden_, spec_.layer_embedding});
      add(kLayerEmbeddingOutput, {spec_.layer_embedding, hidden_});
      add(kPostLayerEmbeddingNorm, {hidden_});
    }
    if (layer.has_output_scale) add(kLayerScale, {1});
  }

  static void add_part(std::monostate /*nothing*/) {}

  void add_part(const AttentionSpec& attention) {
    const AttentionDimensions& sizes = attention.dimensions;
    const AttentionStyle& style = attention.style;
    add(kQuery, {hidden_, attention.query_rows()}, style.has_qkv_bias);
    if (attention.key_rows() > 0) add(kKey, {hidden_, attention.key_rows()}, style.has_qkv_bias);
    if (attention.value_rows() > 0) {
      add(kValue, {hidden_, attention.value_rows()}, style.has_qkv_bias);
    }
    add(kAttentionOutput, {sizes.output_width(), hidden_}, style.has_output_bias);
    if (style.qk_norm != QkNorm::kNone) {
      const bool is_per_head = style.qk_norm == QkNorm::kPerHead;
      add(kQueryNorm, {is_per_head ? sizes.key_size : sizes.query_width()});
      if (sizes.has_own_cache) add(kKeyNorm, {is_per_head ? sizes.key_size : sizes.key_width()});
    }
    if (style.has_sinks) add(kSinks, {sizes.heads});
  }

  void add_part(const LatentAttentionSpec& attention) {
    const int64_t heads = attention.dimensions.heads;
    const int latent = attention.dimensions.value_size;
    const int rotated = attention.dimensions.key_size - latent;
    if (attention.query_rank > 0) {
      add(kQueryDown, {hidden_, attention.query_rank});
      add(kQueryDownNorm, {attention.query_rank});
      add(kQueryUp, {attention.query_rank, heads * attention.expanded_key_size});
    } else {
      add(kQuery, {hidden_, heads * attention.expanded_key_size});
    }
    add(kLatentDown, {hidden_, attention.dimensions.key_size});
    add(kLatentNorm, {latent});
    add(kKeyUp, {attention.expanded_key_size - rotated, latent, heads});
    add(kValueUp, {latent, attention.expanded_value_size, heads});
    add(kAttentionOutput, {heads * attention.expanded_value_size, hidden_});
  }

  // Of the recurrent layers, we know the tensors of the gated delta net and of Mamba-2.
  void add_part(const RecurrentSpec& recurrent) {
    const int64_t inner = recurrent.inner_size;
    const int64_t heads = recurrent.heads;
    const bool is_delta_net = recurrent.kind != RecurrentSpec::Kind::kStateSpace;
    if (is_delta_net) {
      add(kFusedQkv, {hidden_, recurrent.history_width});
      add(kRecurrentGate, {hidden_, inner});
      add(kStrength, {hidden_, heads});
      add(kDecay, {hidden_, heads});
      add(kDecayRate, {heads});
      add(kRecurrentNorm, {recurrent.state_size});
    } else {
      add(kRecurrentInput, {hidden_, inner + recurrent.history_width + heads});
      add(kDecayRate, {1, heads});
      add(kRecurrentSkip, {1, heads});
      add(kRecurrentNorm, {inner / std::max(1, recurrent.groups), recurrent.groups});
    }
    add(kConvolution, {recurrent.history_tokens + 1, recurrent.history_width}, !is_delta_net);
    add(kDecayBias, {heads});
    add(kRecurrentOutput, {inner, hidden_});
  }

  void add_part(const DenseFfnSpec& ffn) {
    if (ffn.style.has_gate) add(kGate, {hidden_, ffn.width}, ffn.style.has_bias);
    add(kUp, {hidden_, ffn.width}, ffn.style.has_bias);
    add(kDown, {ffn.width, hidden_}, ffn.style.has_bias);
  }

  void add_part(const ExpertsFfnSpec& ffn) {
    const FfnStyle& style = ffn.style;
    add(kRouter, {hidden_, ffn.experts}, style.has_bias);
    const int64_t inputs = ffn.latent_width > 0 ? ffn.latent_width : hidden_;
    if (style.has_gate) add(kExpertGate, {inputs, ffn.width, ffn.experts}, style.has_bias);
    add(kExpertUp, {inputs, ffn.width, ffn.experts}, style.has_bias);
    add(kExpertDown, {ffn.width, inputs, ffn.experts}, style.has_bias);
    if (ffn.latent_width > 0) {
      list_.add_own_matrix("ffn_latent_down.weight", {hidden_, inputs});
      list_.add_own_matrix("ffn_latent_up.weight", {inputs, hidden_});
    }
    if (ffn.has_expert_scales) add(kExpertDownScale, {ffn.experts});
    if (ffn.has_selection_biases) add(kSelectionBias, {ffn.experts});
    if (ffn.shared_width == 0) return;
    if (ffn.has_shared_router) add(kSharedExpertRouter, {hidden_});
    if (style.has_gate) add(kSharedExpertGate, {hidden_, ffn.shared_width});
    add(kSharedExpertUp, {hidden_, ffn.shared_width});
    add(kSharedExpertDown, {ffn.shared_width, hidden_});
  }

  const ModelSpec& spec_;
  int64_t hidden_;
  TensorList list_;
};

}  // namespace

bool TensorSpec::is_matrix() const {
  using enum TensorRole;
  // These have two dimensions in some families, but are applied value by value.
  const bool is_elementwise = role == kConvolution || role == kDecayRate ||
                              role == kRecurrentSkip || role == kRecurrentNorm;
  return shape.size() > 1 && !is_elementwise && role != kOwnFloats;
}

bool TensorSpec::may_be_scaled() const {
  using enum TensorRole;
  // Gemma 4 has a router's norm under that name.
  return is_matrix() && role != kRouter && role != kEmbedding && role != kLayerEmbedding;
}

std::string TensorSpec::name() const {
  if (own_name.empty()) return weight_name(role, layer);
  return layer == kNoLayer ? own_name : fmt::format("blk.{}.{}", layer, own_name);
}

void TensorList::add(TensorRole role, std::vector<int64_t> shape, bool has_bias) {
  tensors.push_back({role, layer, std::move(shape), has_bias});
}

void TensorList::add_own_matrix(std::string name, std::vector<int64_t> shape) {
  add(TensorRole::kOwnMatrix, std::move(shape));
  tensors.back().own_name = std::move(name);
}

void TensorList::add_own_floats(std::string name, std::vector<int64_t> shape) {
  add(TensorRole::kOwnFloats, std::move(shape));
  tensors.back().own_name = std::move(name);
}

void TensorList::remove(std::initializer_list<TensorRole> roles) {
  std::erase_if(tensors, [&](const TensorSpec& tensor) {
    return std::find(roles.begin(), roles.end(), tensor.role) != roles.end();
  });
}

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
