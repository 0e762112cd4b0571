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
  kIQ4_NL = 20,
  kIQ4_XS = 23,
  kBF16 = 30,
  kMXFP4 = 39,
  kNVFP4 = 40,
  // GGUF has none of these, so only kernel cases run them. block_formats.h gives their layouts.
  kMXFP8 = 0x10000,
  kAffine4,
  kAffine8,
};

// The types that our kernels multiply.
inline constexpr TensorType kWeightTypes[] = {
    TensorType::kF32,   TensorType::kF16,    TensorType::kBF16,    TensorType::kQ8_0,
    TensorType::kQ4_0,  TensorType::kQ4_1,   TensorType::kQ5_0,    TensorType::kQ5_1,
    TensorType::kQ2_K,  TensorType::kQ3_K,   TensorType::kQ4_K,    TensorType::kQ5_K,
    TensorType::kQ6_K,  TensorType::kIQ4_NL, TensorType::kIQ4_XS,  TensorType::kMXFP4,
    TensorType::kNVFP4, TensorType::kMXFP8,  TensorType::kAffine4, TensorType::kAffine8};

inline constexpr TensorType kCacheTypes[] = {TensorType::kF16, TensorType::kBF16,
                                             TensorType::kQ8_0};

struct TypeTraits {
  uint32_t id;
  std::string_view name;
  int64_t block_weights;
  int64_t block_bytes;
};

// Null for a type that is neither ours nor in llama.cpp's list, such as a fork's own.
const TypeTraits* find_traits(TensorType type);

// Ours, then the others that a model's weights come in, in llama.cpp.
std::vector<TensorType> all_weight_types();

std::string type_name(TensorType type);
bool is_weight_type(TensorType type);
constexpr bool is_gguf_type(TensorType type) {
  return type < TensorType::kMXFP8;
}
bool is_quantized(TensorType type);

// The size of `weights` values, a whole number of blocks, in a type that find_traits knows.
int64_t stored_bytes(TensorType type, int64_t weights);

// One of all_weight_types() by name, in any letter case.
std::optional<TensorType> find_weight_type(std::string_view name);

// One of kCacheTypes by name, in any letter case.
TensorType parse_cache_type(std::string_view name);

}  // namespace dyno
