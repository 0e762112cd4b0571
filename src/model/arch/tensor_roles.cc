#include "model/arch/tensor_roles.h"

#include <fmt/core.h>

#include <utility>

namespace dyno {
namespace {

constexpr std::pair<TensorRole, std::string_view> kTensorStems[] = {
    {TensorRole::kEmbedding, "token_embd"},
    {TensorRole::kRopeFactors, "rope_freqs"},
    {TensorRole::kOutputNorm, "output_norm"},
    {TensorRole::kHead, "output"},
    {TensorRole::kAttentionNorm, "attn_norm"},
    {TensorRole::kQuery, "attn_q"},
    {TensorRole::kKey, "attn_k"},
    {TensorRole::kValue, "attn_v"},
    {TensorRole::kFusedQkv, "attn_qkv"},
    {TensorRole::kAttentionOutput, "attn_output"},
    {TensorRole::kQueryNorm, "attn_q_norm"},
    {TensorRole::kKeyNorm, "attn_k_norm"},
    {TensorRole::kSinks, "attn_sinks"},
    {TensorRole::kPostAttentionNorm, "post_attention_norm"},
    {TensorRole::kFfnNorm, "ffn_norm"},
    {TensorRole::kPostFfnNorm, "post_ffw_norm"},
    {TensorRole::kGate, "ffn_gate"},
    {TensorRole::kUp, "ffn_up"},
    {TensorRole::kDown, "ffn_down"},
    {TensorRole::kRouter, "ffn_gate_inp"},
    {TensorRole::kExpertGate, "ffn_gate_exps"},
    {TensorRole::kExpertUp, "ffn_up_exps"},
    {TensorRole::kExpertDown, "ffn_down_exps"},
    {TensorRole::kSharedExpertGate, "ffn_gate_shexp"},
    {TensorRole::kSharedExpertUp, "ffn_up_shexp"},
    {TensorRole::kSharedExpertDown, "ffn_down_shexp"},
};

std::string full_tensor_name(TensorRole role, int layer, std::string_view suffix) {
  return layer == kNoLayer ? fmt::format("{}.{}", stem_of(role), suffix)
                           : fmt::format("blk.{}.{}.{}", layer, stem_of(role), suffix);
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
  return full_tensor_name(role, layer, "weight");
}

std::string bias_name(TensorRole role, int layer) {
  return full_tensor_name(role, layer, "bias");
}

}  // namespace dyno
