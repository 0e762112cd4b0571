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
    kPagedDecode,  // This decodes one token for each of several sequences.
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
  TensorType type = TensorType::kF32;  // The weights, or the KV cache, have this type.
  int tokens = 1;
  int rows = 1;  // For experts, these are the rows of one expert's gate matrix.
  int columns = 1;
  int heads = 1;
  int kv_heads = 1;
  int head_size = 1;
  int positions = 1;  // The last token's own position is included.
  int window = 0;
  int rank = 0;
  int experts = 1;
  int active_experts = 1;
  std::string pairing{};
  std::string scaling{};
  std::string activation = "silu";
  std::string model{};  // This names a synthetic model, without the prefix "synthetic:".

  std::string name() const;
  std::string group() const;
  std::string description() const;

  bool is_attention() const { return kind <= Kind::kPagedDecode; }
  // Returns how many of the positions are inside the window.
  int seen_positions() const { return window > 0 && window < positions ? window : positions; }
  bool runs_model() const { return kind == Kind::kModelPrefill || kind == Kind::kModelDecode; }
  // Whether each call takes another copy of the weights or the KV cache, so that it reads from DRAM
  // and not from the CPU's caches.
  bool rotates() const;

  // Neither of these two applies to a case that runs a model.
  Work work() const;
  double memory_bytes() const;  // This counts one copy, with its inputs and outputs.
};

// Returns `shape`, or throws UsageError if its numbers are out of range or do not fit together.
KernelCase checked_kernel_case(KernelCase shape);

// Accepts any letter case. Throws UsageError, which lists the forms that a name can have.
KernelCase parse_kernel_case(std::string_view name);

}  // namespace dyno
