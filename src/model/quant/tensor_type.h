#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dyno {

// The numbers are those of the GGUF format. A file may hold others, which have no name here.
enum class TensorType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kIQ2_XXS = 16,
  kIQ2_XS = 17,
  kIQ3_XXS = 18,
  kIQ1_S = 19,
  kIQ4_NL = 20,
  kIQ3_S = 21,
  kIQ2_S = 22,
  kIQ4_XS = 23,
  kIQ1_M = 29,
  kBF16 = 30,
  kTQ1_0 = 34,
  kTQ2_0 = 35,
  kMXFP4 = 39,
  kNVFP4 = 40,
  kQ1_0 = 41,
  kQ2_0 = 42,
  kF8_E4M3 = 43,
  // GGUF has none of these, so only kernel cases run them. small_block_formats.h has their layouts.
  kMXFP8 = 0x10000,
  kAffine4,
  kAffine8,
};

// The types that our kernels multiply.
inline constexpr TensorType kWeightTypes[] = {
    TensorType::kF32,     TensorType::kF16,    TensorType::kBF16,    TensorType::kQ8_0,
    TensorType::kQ4_0,    TensorType::kQ4_1,   TensorType::kQ5_0,    TensorType::kQ5_1,
    TensorType::kQ2_K,    TensorType::kQ3_K,   TensorType::kQ4_K,    TensorType::kQ5_K,
    TensorType::kQ6_K,    TensorType::kIQ4_NL, TensorType::kIQ4_XS,  TensorType::kMXFP4,
    TensorType::kNVFP4,   TensorType::kIQ1_S,  TensorType::kIQ1_M,   TensorType::kIQ2_XXS,
    TensorType::kIQ2_XS,  TensorType::kIQ2_S,  TensorType::kIQ3_XXS, TensorType::kIQ3_S,
    TensorType::kTQ1_0,   TensorType::kTQ2_0,  TensorType::kQ1_0,    TensorType::kQ2_0,
    TensorType::kF8_E4M3, TensorType::kMXFP8,  TensorType::kAffine4, TensorType::kAffine8};

inline constexpr TensorType kCacheTypes[] = {TensorType::kF16, TensorType::kBF16, TensorType::kQ8_0,
                                             TensorType::kQ4_0};

struct TypeTraits {
  uint32_t id;
  std::string_view name;
  int64_t block_weights;
  int64_t block_bytes;
};

// Returns null for a type that is neither ours nor in llama.cpp's list, such as a fork's own.
const TypeTraits* find_traits(TensorType type);

// Returns our weight types, and then the others that llama.cpp has for a model's weights.
std::vector<TensorType> all_weight_types();

std::string type_name(TensorType type);
bool is_weight_type(TensorType type);
constexpr bool is_gguf_type(TensorType type) {
  return type < TensorType::kMXFP8;
}
bool is_quantized(TensorType type);

// Returns the size of `weights` values, which must be whole blocks of a type that has traits.
int64_t stored_bytes(TensorType type, int64_t weights);

// Finds one of all_weight_types() by name, in any letter case.
std::optional<TensorType> find_weight_type(std::string_view name);

// Finds one of kCacheTypes by name, in any letter case, or throws.
TensorType parse_cache_type(std::string_view name);

}  // namespace dyno
