#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

// GGUF's names for a model's tensors. A tensor is called "blk.LAYER.STEM.weight" inside a layer and
// "STEM.weight" outside, and a bias has ".bias" in place of ".weight". For a few vectors the stem
// is the whole end of the name.
namespace dyno {

enum class TensorRole {
  kEmbedding,
  kRopeFactors,
  kOutputNorm,
  kHead,
  kLayerEmbedding,
  kLayerEmbeddingProjection,
  kLayerEmbeddingNorm,
  kAttentionNorm,
  kQuery,
  kKey,
  kValue,
  kFusedQkv,
  kAttentionOutput,
  kQueryNorm,
  kKeyNorm,
  kSinks,
  kQueryDown,
  kQueryDownNorm,
  kQueryUp,
  kLatentDown,
  kLatentNorm,
  kKeyUp,
  kValueUp,
  kRecurrentInput,
  kRecurrentGate,
  kFusedQkvGate,
  kStrength,
  kDecay,
  kFusedStrengthDecay,
  kDecayBias,
  kDecayRate,
  kConvolution,
  kRecurrentSkip,
  kRecurrentNorm,
  kRecurrentOutput,
  kPostAttentionNorm,
  kFfnNorm,
  kPostFfnNorm,
  kGate,
  kUp,
  kDown,
  kRouter,
  kRouterNorm,
  kSelectionBias,
  kExpertGate,
  kExpertUp,
  kExpertDown,
  kExpertGateUp,
  kExpertDownScale,
  kSharedExpertRouter,
  kSharedExpertGate,
  kSharedExpertUp,
  kSharedExpertDown,
  kPostDenseNorm,
  kExpertsNorm,
  kPostExpertsNorm,
  kLayerEmbeddingGate,
  kLayerEmbeddingOutput,
  kPostLayerEmbeddingNorm,
  kLayerScale,
  // These two have no stem. They are for tensors that a family names itself, and that only its
  // synthetic models need.
  kOwnMatrix,
  kOwnFloats,
};

// Stands for the layer of a tensor that is outside all layers, such as the embedding.
inline constexpr int kNoLayer = -1;

// Returns the part of the name that tells the role, such as "attn_q".
std::string_view stem_of(TensorRole role);
std::optional<TensorRole> role_of_stem(std::string_view stem);

std::string weight_name(TensorRole role, int layer = kNoLayer);
std::string bias_name(TensorRole role, int layer = kNoLayer);
// A matrix may come with a tensor of this name, which has a factor for each expert's product.
std::string scale_name(TensorRole role, int layer = kNoLayer);

// A file may store several matrices as the rows of one tensor, which has one of these roles.
inline constexpr TensorRole kFusedRoles[] = {TensorRole::kFusedQkv, TensorRole::kFusedQkvGate,
                                             TensorRole::kFusedStrengthDecay,
                                             TensorRole::kExpertGateUp};

// Returns the matrices in such a tensor, in the order of their rows.
std::span<const TensorRole> parts_of(TensorRole fused);

}  // namespace dyno
