#pragma once

#include <string>
#include <string_view>

#include "model/arch/activation.h"
#include "model/cost/cost.h"
#include "model/quant/weight_layout.h"

// One kernel benchmark. Its name holds its whole shape, so a name is all that a targets file, the
// command line or a runtime needs.
namespace dyno {

inline constexpr std::string_view kKernelGroups[] = {"attention", "recurrent", "rope", "norm",
                                                     "matmul",    "lora",      "e2e"};

inline constexpr int kMaxCaseNumber = 1 << 20;

struct KernelCase {
  enum class Kind {
    kAttentionPrefill,
    kAttentionDecode,
    kPagedDecode,  // This decodes one token for each of several sequences.
    kDeltaNet,     // This includes the next two.
    kConvolution,
    kGatedNorm,
    kRope,
    kRmsNorm,
    kLayerNorm,
    kExperts,
    kMatmul,
    kLora,
    kModelPrefill,
    kModelDecode,
  };
  enum class Pairing { kAdjacent, kHalves };
  enum class Scaling { kPlain, kLinear, kNtk };
  enum class Scoring { kSoftmax, kSigmoid };

  Kind kind = Kind::kMatmul;
  TensorType type = TensorType::kF32;  // The weights, or the KV cache, have this type.
  int tokens = 1;
  int rows = 1;  // For experts, these are the rows of one expert's gate matrix.
  int columns = 1;
  int heads = 1;  // In a delta net, these are the value heads, and the next the key heads.
  int kv_heads = 1;
  int head_size = 1;
  // If this is not 0, it is the size of a delta net's value heads. Attention is then latent: its
  // values are this much of the start of each key.
  int value_size = 0;
  int positions = 1;  // The last token's own position is included.
  int window = 0;
  int rank = 0;
  int experts = 1;
  int active_experts = 1;
  int shared_rows = 0;  // If this is not 0, every token also takes a shared expert this wide.
  int sequences = 1;    // Each of a delta net's sequences has `tokens` tokens.
  int taps = 4;
  bool has_channel_decay = false;
  Pairing pairing = Pairing::kAdjacent;
  Scaling scaling = Scaling::kPlain;
  GateActivation activation = GateActivation::kSilu;
  Scoring scoring = Scoring::kSoftmax;
  WeightLayout layout = WeightLayout::kRepacked;
  std::string model{};  // This names a synthetic model, without the prefix "synthetic:".

  std::string name() const;
  std::string group() const;
  std::string description() const;

  // Returns the same case with its weights, if it has any, in this layout.
  KernelCase in_layout(WeightLayout wanted) const;

  bool is_attention() const { return kind <= Kind::kPagedDecode; }
  bool is_recurrent() const { return kind >= Kind::kDeltaNet && kind <= Kind::kGatedNorm; }
  bool has_weights() const { return kind >= Kind::kExperts; }
  int value_head_size() const { return value_size > 0 ? value_size : head_size; }
  // Returns how many of the positions are inside the window.
  int seen_positions() const { return window > 0 && window < positions ? window : positions; }
  bool runs_model() const { return kind == Kind::kModelPrefill || kind == Kind::kModelDecode; }
  // Whether each call takes another copy of the weights, the KV cache or the state, so that it
  // reads from DRAM and not from the CPU's caches.
  bool rotates() const;

  // Returns what the case needs and lacks, or an empty string if its numbers fit together. Each
  // must already be in range.
  std::string fault() const;

  // Neither of these two applies to a case that runs a model. Weights count as large as they are in
  // the case's layout.
  Work work() const;
  double memory_bytes() const;  // This counts one copy, with its inputs and outputs.
};

// Returns `shape`, or throws UsageError if its numbers are out of range or do not fit together.
KernelCase checked_kernel_case(KernelCase shape);

// Accepts any letter case. Throws UsageError, which lists the forms that a name can have.
KernelCase parse_kernel_case(std::string_view name);

}  // namespace dyno
