#pragma once

#include <string>
#include <string_view>

#include "model/cost/cost.h"

// One kernel benchmark. Its name holds its whole shape, so a name is all that a targets file, the
// command line or a runtime needs.
namespace dyno {

inline constexpr std::string_view kKernelGroups[] = {"attention", "rope", "norm",
                                                     "matmul",    "lora", "e2e"};

struct KernelCase {
  enum class Kind {
    kAttentionPrefill,
    kAttentionDecode,
    kPagedDecode,  // A token for each of several sequences.
    kRope,
    kRmsNorm,
    kLayerNorm,
    kExperts,
    kMatmul,
    kLora,
    kModelPrefill,
    kModelDecode,
  };

  Kind kind = Kind::kMatmul;
  TensorType type = TensorType::kF32;  // Of the weights, or of the KV cache.
  int tokens = 1;
  int rows = 1;  // Of a matrix; for experts, of each one's gate.
  int columns = 1;
  int heads = 1;
  int kv_heads = 1;
  int head_size = 1;
  int positions = 1;  // Up to the last token's own.
  int window = 0;
  int rank = 0;
  int experts = 1;
  int active_experts = 1;
  std::string pairing{};
  std::string scaling{};
  std::string activation = "silu";
  std::string model{};  // Without "synthetic:".

  std::string name() const;
  std::string group() const;
  std::string description() const;

  bool is_attention() const { return kind <= Kind::kPagedDecode; }
  // Those of `positions` that are inside the window.
  int seen_positions() const { return window > 0 && window < positions ? window : positions; }
  bool runs_model() const { return kind == Kind::kModelPrefill || kind == Kind::kModelDecode; }
  // Whether each call takes another copy of the weights or the cache, to read it from memory.
  bool rotates() const;

  // These two are not for a case that runs a model.
  Work work() const;
  double memory_bytes() const;  // For one copy, with its inputs and outputs.
};

// In any letter case. Throws UsageError, with the forms that names have.
KernelCase parse_kernel_case(std::string_view name);

}  // namespace dyno
