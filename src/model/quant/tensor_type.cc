#include "model/quant/tensor_type.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr TypeTraits kTraits[] = {
    {0, "F32", 1, 4},
    {1, "F16", 1, 2},
    {2, "Q4_0", 32, 18},
    {3, "Q4_1", 32, 20},
    {6, "Q5_0", 32, 22},
    {7, "Q5_1", 32, 24},
    {8, "Q8_0", 32, 34},
    {9, "Q8_1", 32, 36},
    {10, "Q2_K", 256, 84},
    {11, "Q3_K", 256, 110},
    {12, "Q4_K", 256, 144},
    {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210},
    {15, "Q8_K", 256, 292},
    {16, "IQ2_XXS", 256, 66},
    {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98},
    {19, "IQ1_S", 256, 50},
    {20, "IQ4_NL", 32, 18},
    {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82},
    {23, "IQ4_XS", 256, 136},
    {24, "I8", 1, 1},
    {25, "I16", 1, 2},
    {26, "I32", 1, 4},
    {27, "I64", 1, 8},
    {28, "F64", 1, 8},
    {29, "IQ1_M", 256, 56},
    {30, "BF16", 1, 2},
    {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66},
    {39, "MXFP4", 32, 17},
    {40, "NVFP4", 64, 36},
    {41, "Q1_0", 128, 18},
    {42, "Q2_0", 64, 18},
    {43, "F8_E4M3", 1, 1},
    {0x10000, "MXFP8", 32, 33},
    {0x10001, "AFFINE4", 64, 36},
    {0x10002, "AFFINE8", 64, 68},
};

}  // namespace

const TypeTraits* find_traits(TensorType type) {
  for (const TypeTraits& traits : kTraits) {
    if (traits.id == static_cast<uint32_t>(type)) return &traits;
  }
  return nullptr;
}

std::vector<TensorType> all_weight_types() {
  std::vector<TensorType> types(std::begin(kWeightTypes), std::end(kWeightTypes));
  for (const TypeTraits& traits : kTraits) {
    const TensorType type{traits.id};
    // ggml uses the other Q8 types only for activations.
    if (is_quantized(type) && !is_weight_type(type) && !traits.name.starts_with("Q8")) {
      types.push_back(type);
    }
  }
  return types;
}

std::string type_name(TensorType type) {
  const TypeTraits* traits = find_traits(type);
  return traits != nullptr ? std::string(traits->name)
                           : fmt::format("type {}", static_cast<uint32_t>(type));
}

bool is_weight_type(TensorType type) {
  return std::find(std::begin(kWeightTypes), std::end(kWeightTypes), type) !=
         std::end(kWeightTypes);
}

bool is_quantized(TensorType type) {
  const TypeTraits* traits = find_traits(type);
  return traits == nullptr || traits->block_weights > 1;
}

int64_t stored_bytes(TensorType type, int64_t weights) {
  const TypeTraits* traits = find_traits(type);
  if (traits == nullptr) throw Error("the size of tensors of {} is unknown", type_name(type));
  return weights / traits->block_weights * traits->block_bytes;
}

std::optional<TensorType> find_weight_type(std::string_view name) {
  static const std::vector<TensorType> types = all_weight_types();
  for (const TensorType type : types) {
    if (equal_ignoring_case(name, find_traits(type)->name)) return type;
  }
  return std::nullopt;
}

TensorType parse_cache_type(std::string_view name) {
  for (const TensorType type : kCacheTypes) {
    if (equal_ignoring_case(name, type_name(type))) return type;
  }
  throw UsageError("'{}' is not a KV cache type. Use f16, bf16, q8_0 or q4_0.", name);
}

}  // namespace dyno
