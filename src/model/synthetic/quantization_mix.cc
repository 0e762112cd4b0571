#include "model/synthetic/quantization_mix.h"

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

using enum TensorType;

constexpr QuantizationMix kMixes[] = {
    {"F32", 0, kF32, kF32, kF32, false},
    {"F16", 1, kF16, kF16, kF16, false},
    {"BF16", 32, kBF16, kBF16, kBF16, false},
    {"Q8_0", 7, kQ8_0, kQ8_0, kQ8_0, false},
    {"Q4_0", 2, kQ4_0, kQ6_K, kQ4_0, false},
    {"Q4_1", 3, kQ4_1, kQ6_K, kQ4_1, false},
    {"Q5_0", 8, kQ5_0, kQ6_K, kQ5_0, false},
    {"Q5_1", 9, kQ5_1, kQ6_K, kQ5_1, false},
    {"Q2_K", 10, kQ2_K, kQ6_K, kQ3_K, true},
    {"Q3_K_S", 11, kQ3_K, kQ6_K, kQ3_K, false},
    {"Q3_K_M", 12, kQ3_K, kQ6_K, kQ4_K, true},
    {"Q3_K_L", 13, kQ3_K, kQ6_K, kQ5_K, true},
    {"Q4_K_S", 14, kQ4_K, kQ6_K, kQ4_K, false},
    {"Q4_K_M", 15, kQ4_K, kQ6_K, kQ6_K, false},
    {"Q5_K_S", 16, kQ5_K, kQ6_K, kQ5_K, false},
    {"Q5_K_M", 17, kQ5_K, kQ6_K, kQ6_K, false},
    {"Q6_K", 18, kQ6_K, kQ6_K, kQ6_K, false},
    {"IQ4_NL", 25, kIQ4_NL, kQ6_K, kIQ4_NL, false},
    {"IQ4_XS", 30, kIQ4_XS, kQ6_K, kIQ4_XS, false},
    {"MXFP4", 38, kMXFP4, kQ8_0, kMXFP4, false},
    {"NVFP4", 39, kNVFP4, kQ8_0, kNVFP4, false},
};

// llama-quantize gives more bits to the first and last eighth of the layers, and to every third
// layer between them.
bool is_sensitive_layer(int layer, int layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// Returns the fallback for a type with blocks of 256, for rows that are no multiple of 256.
TensorType with_small_blocks(TensorType type) {
  switch (type) {
    case kQ2_K:
    case kQ3_K:
      return kQ4_0;
    case kQ4_K:
      return kQ5_0;
    case kQ5_K:
      return kQ5_1;
    case kQ6_K:
      return kQ8_0;
    case kIQ4_XS:
      return kIQ4_NL;
    default:
      return type;
  }
}

TensorType preferred_type(const QuantizationMix& mix, const ModelShape& shape,
                          const TensorSpec& matrix) {
  const TensorRole role = matrix.role;
  if (role == TensorRole::kRouter) return kF32;
  if (role == TensorRole::kHead || (role == TensorRole::kEmbedding && shape.tied_embeddings)) {
    return mix.head;
  }
  const bool is_float4 = mix.usual == kMXFP4 || mix.usual == kNVFP4;
  const bool holds_experts = matrix.shape.size() > 2;
  if (is_float4 && shape.experts > 0 && !holds_experts) return kQ8_0;
  const bool is_sensitive =
      role == TensorRole::kValue || role == TensorRole::kDown || role == TensorRole::kExpertDown;
  if (mix.richer_in_every_layer) {
    return is_sensitive || role == TensorRole::kAttentionOutput ? mix.richer : mix.usual;
  }
  return is_sensitive && is_sensitive_layer(matrix.layer, shape.layers) ? mix.richer : mix.usual;
}

}  // namespace

const QuantizationMix& find_mix(std::string_view name) {
  std::vector<std::string> names;
  for (const QuantizationMix& mix : kMixes) {
    // Q4_K is short for Q4_K_M, as in llama-quantize.
    if (equal_ignoring_case(mix.name, name) ||
        equal_ignoring_case(mix.name, fmt::format("{}_M", name))) {
      return mix;
    }
    names.emplace_back(mix.name);
  }
  throw UsageError("there is no quantization called '{}'. Use one of: {}.", name,
                   join(names, ", "));
}

TensorType choose_type(const QuantizationMix& mix, const ModelShape& shape,
                       const TensorSpec& matrix) {
  const TensorType type = preferred_type(mix, shape, matrix);
  return matrix.shape[0] % 256 == 0 ? type : with_small_blocks(type);
}

}  // namespace dyno
