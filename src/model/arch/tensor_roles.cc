#include "model/arch/tensor_roles.h"

#include <fmt/format.h>

#include <utility>

namespace dyno {
namespace {

constexpr std::pair<TensorRole, std::string_view> kTensorStems[] = {
    {TensorRole::kEmbedding, "token_embd"},
    {TensorRole::kRopeFactors, "rope_freqs"},
    {TensorRole::kOutputNorm, "output_norm"},
    {TensorRole::kHead, "output"},
    {TensorRole::kLayerEmbedding, "per_layer_token_embd"},
    {TensorRole::kLayerEmbeddingProjection, "per_layer_model_proj"},
    {TensorRole::kLayerEmbeddingNorm, "per_layer_proj_norm"},
    {TensorRole::kAttentionNorm, "attn_norm"},
    {TensorRole::kQuery, "attn_q"},
    {TensorRole::kKey, "attn_k"},
    {TensorRole::kValue, "attn_v"},
    {TensorRole::kFusedQkv, "attn_qkv"},
    {TensorRole::kAttentionOutput, "attn_output"},
    {TensorRole::kQueryNorm, "attn_q_norm"},
    {TensorRole::kKeyNorm, "attn_k_norm"},
    {TensorRole::kSinks, "attn_sinks"},
    {TensorRole::kQueryDown, "attn_q_a"},
    {TensorRole::kQueryDownNorm, "attn_q_a_norm"},
    {TensorRole::kQueryUp, "attn_q_b"},
    {TensorRole::kLatentDown, "attn_kv_a_mqa"},
    {TensorRole::kLatentNorm, "attn_kv_a_norm"},
    {TensorRole::kKeyUp, "attn_k_b"},
    {TensorRole::kValueUp, "attn_v_b"},
    {TensorRole::kRecurrentInput, "ssm_in"},
    {TensorRole::kRecurrentGate, "attn_gate"},
    {TensorRole::kFusedQkvGate, "attn_qkv_gate"},
    {TensorRole::kStrength, "ssm_beta"},
    {TensorRole::kDecay, "ssm_alpha"},
    {TensorRole::kFusedStrengthDecay, "ssm_beta_alpha"},
    {TensorRole::kDecayBias, "ssm_dt.bias"},
    {TensorRole::kDecayRate, "ssm_a"},
    {TensorRole::kConvolution, "ssm_conv1d"},
    {TensorRole::kRecurrentSkip, "ssm_d"},
    {TensorRole::kRecurrentNorm, "ssm_norm"},
    {TensorRole::kRecurrentOutput, "ssm_out"},
    {TensorRole::kPostAttentionNorm, "post_attention_norm"},
    {TensorRole::kFfnNorm, "ffn_norm"},
    {TensorRole::kPostFfnNorm, "post_ffw_norm"},
    {TensorRole::kGate, "ffn_gate"},
    {TensorRole::kUp, "ffn_up"},
    {TensorRole::kDown, "ffn_down"},
    {TensorRole::kRouter, "ffn_gate_inp"},
    {TensorRole::kRouterNorm, "ffn_gate_inp.scale"},
    {TensorRole::kSelectionBias, "exp_probs_b.bias"},
    {TensorRole::kExpertGate, "ffn_gate_exps"},
    {TensorRole::kExpertUp, "ffn_up_exps"},
    {TensorRole::kExpertDown, "ffn_down_exps"},
    {TensorRole::kExpertGateUp, "ffn_gate_up_exps"},
    {TensorRole::kExpertDownScale, "ffn_down_exps.scale"},
    {TensorRole::kSharedExpertRouter, "ffn_gate_inp_shexp"},
    {TensorRole::kSharedExpertGate, "ffn_gate_shexp"},
    {TensorRole::kSharedExpertUp, "ffn_up_shexp"},
    {TensorRole::kSharedExpertDown, "ffn_down_shexp"},
    {TensorRole::kPostDenseNorm, "post_ffw_norm_1"},
    {TensorRole::kExpertsNorm, "pre_ffw_norm_2"},
    {TensorRole::kPostExpertsNorm, "post_ffw_norm_2"},
    {TensorRole::kLayerEmbeddingGate, "inp_gate"},
    {TensorRole::kLayerEmbeddingOutput, "proj"},
    {TensorRole::kPostLayerEmbeddingNorm, "post_norm"},
    {TensorRole::kLayerScale, "layer_output_scale"},
};

std::string full_tensor_name(TensorRole role, int layer, std::string_view suffix) {
  return layer == kNoLayer ? fmt::format("{}{}", stem_of(role), suffix)
                           : fmt::format("blk.{}.{}{}", layer, stem_of(role), suffix);
}

}  // namespace

std::string_view stem_of(TensorRole role) {
  for (const auto& [known, stem] : kTensorStems) {
    if (known == role) return stem;
  }
  return "";
}

std::optional<TensorRole> role_of_stem(std::string_view stem) {
  for (const auto& [role, known] : kTensorStems) {
    if (known == stem) return role;
  }
  return std::nullopt;
}

std::string weight_name(TensorRole role, int layer) {
  const bool is_whole = role == TensorRole::kDecayRate || role == TensorRole::kRecurrentSkip ||
                        stem_of(role).find('.') != std::string_view::npos;
  return full_tensor_name(role, layer, is_whole ? "" : ".weight");
}

std::string bias_name(TensorRole role, int layer) {
  return full_tensor_name(role, layer, ".bias");
}

std::string scale_name(TensorRole role, int layer) {
  return full_tensor_name(role, layer, ".scale");
}

std::span<const TensorRole> parts_of(TensorRole fused) {
  using enum TensorRole;
  static constexpr TensorRole kOfQkv[] = {kQuery, kKey, kValue};
  static constexpr TensorRole kOfQkvGate[] = {kFusedQkv, kRecurrentGate};
  static constexpr TensorRole kOfStrengthDecay[] = {kStrength, kDecay};
  static constexpr TensorRole kOfGateUp[] = {kExpertGate, kExpertUp};
  switch (fused) {
    case kFusedQkv:
      return kOfQkv;
    case kFusedQkvGate:
      return kOfQkvGate;
    case kFusedStrengthDecay:
      return kOfStrengthDecay;
    case kExpertGateUp:
      return kOfGateUp;
    default:
      return {};
  }
}

}  // namespace dyno
