#pragma once

#include <optional>
#include <string>
#include <string_view>

// GGUF's names for a model's tensors. A tensor is called "blk.LAYER.STEM.weight" inside a layer and
// "STEM.weight" outside, and a bias has ".bias" in place of ".weight".
namespace dyno {

enum class TensorRole {
  kEmbedding,
  kRopeFactors,
  kOutputNorm,
  kHead,
  kAttentionNorm,
  kQuery,
  kKey,
  kValue,
  kFusedQkv,
  kAttentionOutput,
  kQueryNorm,
  kKeyNorm,
  kSinks,
  kPostAttentionNorm,
  kFfnNorm,
  kPostFfnNorm,
  kGate,
  kUp,
  kDown,
  kRouter,
  kExpertGate,
  kExpertUp,
  kExpertDown,
  kSharedExpertGate,
  kSharedExpertUp,
  kSharedExpertDown,
};

// Stands for the layer of a tensor that is outside all layers, such as the embedding.
inline constexpr int kNoLayer = -1;

// Returns the part of the name that tells the role, such as "attn_q".
std::string_view stem_of(TensorRole role);
std::optional<TensorRole> role_of_stem(std::string_view stem);

std::string weight_name(TensorRole role, int layer = kNoLayer);
std::string bias_name(TensorRole role, int layer = kNoLayer);

}  // namespace dyno
