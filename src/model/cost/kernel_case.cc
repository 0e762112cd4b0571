#include "model/cost/kernel_case.h"

#include <fmt/format.h>

#include <algorithm>

namespace dyno {
namespace {

using enum KernelCase::Kind;

// A case of up to this many tokens stands for decode, where weights and states come from DRAM.
constexpr int kMaxDecodeTokens = 8;
// The recurrent kernels need sizes that are a multiple of this, and a convolution no longer than
// that.
constexpr int kRecurrentCaseStep = 16;
constexpr int kMaxCaseTaps = 8;
constexpr int kLatentCaseStep = 64;

std::string attention_fault(const KernelCase& shape) {
  if (std::count(std::begin(kCacheTypes), std::end(kCacheTypes), shape.type) == 0) {
    return "a KV cache of f16, bf16, q8_0 or q4_0";
  }
  if (shape.heads % shape.kv_heads != 0) return "heads that are a multiple of its KV heads";
  if (shape.value_size > 0 &&
      (shape.value_size > shape.head_size || shape.value_size % kLatentCaseStep != 0 ||
       shape.head_size % kLatentCaseStep != 0)) {
    return fmt::format("a latent no larger than its heads, and both in multiples of {}",
                       kLatentCaseStep);
  }
  const bool is_whole = shape.head_size % find_traits(shape.type)->block_weights == 0;
  return is_whole ? "" : "a head size that is a multiple of 32";
}

std::string recurrent_fault(const KernelCase& shape) {
  const int size = shape.kind == kConvolution ? shape.columns : shape.head_size;
  if (size % kRecurrentCaseStep != 0 || shape.value_size % kRecurrentCaseStep != 0) {
    return fmt::format("sizes that are a multiple of {}", kRecurrentCaseStep);
  }
  if (shape.taps > kMaxCaseTaps) return fmt::format("at most {} taps", kMaxCaseTaps);
  if (int64_t{shape.tokens} * shape.sequences > kMaxCaseNumber) {
    return fmt::format("at most {} tokens in all", kMaxCaseNumber);
  }
  return shape.heads % shape.kv_heads == 0 ? "" : "heads that are a multiple of its key heads";
}

std::string matmul_fault(const KernelCase& shape) {
  const int64_t block = find_traits(shape.type)->block_weights;
  if (shape.columns % block != 0 || shape.shared_rows % block != 0 ||
      (shape.kind == kExperts && shape.rows % block != 0)) {
    return fmt::format("widths that are a multiple of {}", block);
  }
  if (shape.active_experts > shape.experts || shape.experts > shape.columns) {
    return "no more active experts than experts, and no more experts than columns";
  }
  return "";
}

double bytes_of(TensorType type, double values, WeightLayout layout = WeightLayout::kInPlace) {
  const auto size = layout == WeightLayout::kRepacked ? repacked_bytes : stored_bytes;
  return values * static_cast<double>(size(type, 256)) / 256;
}

double shared_weights(const KernelCase& shape) {
  return 3.0 * shape.shared_rows * shape.columns;
}

// Returns the channels of a recurrent case's convolution.
double convolved_channels(const KernelCase& shape) {
  if (shape.kind == kConvolution) return shape.columns;
  return 2.0 * shape.kv_heads * shape.head_size + 1.0 * shape.heads * shape.value_head_size();
}

// Returns the number of weights, or of values in the KV cache or the state, in one copy.
double stored_values(const KernelCase& shape) {
  if (shape.is_attention()) {
    const double positions =
        shape.kind == kPagedDecode ? 1.0 * shape.tokens * shape.seen_positions() : shape.positions;
    return (shape.value_size > 0 ? 1.0 : 2.0) * shape.kv_heads * shape.head_size * positions;
  }
  if (shape.kind == kDeltaNet) {
    return shape.sequences * (1.0 * shape.heads * shape.head_size * shape.value_head_size() +
                              (shape.taps - 1) * convolved_channels(shape));
  }
  if (shape.kind == kConvolution) return (2.0 * shape.taps - 1) * shape.columns;
  return (shape.kind == kExperts ? 3.0 * shape.experts : 1.0) * shape.rows * shape.columns +
         shared_weights(shape);
}

// Returns the floats that one token brings in and takes out.
double token_floats(const KernelCase& shape) {
  const double keys = 1.0 * shape.heads * shape.head_size;
  const double values = 1.0 * shape.heads * shape.value_head_size();
  switch (shape.kind) {
    case kDeltaNet:
      return convolved_channels(shape) + 2 * values + shape.heads +
             (shape.has_channel_decay ? keys : shape.heads);
    case kGatedNorm:
      return 3 * values;
    case kRope:
      return 2 * values;
    case kMatmul:
    case kLora:
      return shape.columns + shape.rows;
    default:
      if (!shape.is_attention()) return 2.0 * shape.columns;
      return keys + values + (shape.value_size > 0 ? 1.0 : 2.0) * shape.kv_heads * shape.head_size;
  }
}

double activation_bytes(const KernelCase& shape) {
  return 4 * token_floats(shape) * shape.tokens * shape.sequences;
}

Work attention_case_work(const KernelCase& shape, double bytes) {
  const double seen = shape.seen_positions();
  // Attention is causal, so a prompt's first tokens attend to fewer positions.
  const double unseen = shape.kind == kAttentionPrefill ? seen * (seen - 1) / 2 : 0;
  const double tokens_each = shape.kind == kPagedDecode ? 1 : shape.tokens;
  return attention_multiply_add(shape.type, bytes,
                                1.0 * shape.heads * (shape.head_size + shape.value_head_size()) *
                                    (shape.tokens * seen - unseen),
                                shape.head_size, tokens_each * shape.heads / shape.kv_heads);
}

// A token reads the state twice, for its key and its query, and adds to it once. Writing the state
// back is not counted, because the bandwidth roof is measured on reads.
Work delta_net_work(const KernelCase& shape, double bytes) {
  const double multiply_adds = 3.0 * shape.heads * shape.head_size * shape.value_head_size() +
                               shape.taps * convolved_channels(shape);
  return multiply_add(TensorType::kF32, bytes, multiply_adds * shape.tokens * shape.sequences);
}

Work experts_work(const KernelCase& shape) {
  const double each = 3.0 * shape.rows * shape.columns;
  const double slots = 1.0 * shape.tokens * shape.active_experts;
  const double read = each * std::min<double>(slots, shape.experts) + shared_weights(shape);
  return multiply_add(shape.type, bytes_of(shape.type, read, shape.layout),
                      each * slots + shared_weights(shape) * shape.tokens);
}

double copy_bytes(const KernelCase& shape) {
  return bytes_of(shape.type, stored_values(shape),
                  shape.has_weights() ? shape.layout : WeightLayout::kInPlace);
}

}  // namespace

std::string KernelCase::fault() const {
  if (is_attention()) return attention_fault(*this);
  if (is_recurrent()) return recurrent_fault(*this);
  if (kind == kRope && (head_size % 2 != 0 || head_size < 4)) {
    return "an even head size of 4 or more";
  }
  return matmul_fault(*this);
}

KernelCase KernelCase::in_layout(WeightLayout wanted) const {
  KernelCase changed = *this;
  if (has_weights()) changed.layout = wanted;
  return changed;
}

bool KernelCase::rotates() const {
  if (kind == kMatmul || kind == kLora || kind == kDeltaNet) return tokens <= kMaxDecodeTokens;
  return kind == kAttentionDecode || kind == kPagedDecode || kind == kExperts;
}

Work KernelCase::work() const {
  const double count = tokens;
  // Where copies rotate, activations stay in the CPU's caches and only the copy comes from DRAM.
  const double moved = rotates() ? 0 : activation_bytes(*this);
  const double bytes = copy_bytes(*this) + moved;
  // A SiLU counts as four operations, with one for its exponential.
  switch (kind) {
    case kRope:
      return {.bytes = moved, .float_operations = 3 * count * heads * head_size};
    case kRmsNorm:
    case kLayerNorm:
      return {.bytes = moved, .float_operations = (kind == kRmsNorm ? 4 : 7) * count * columns};
    case kGatedNorm:
      return {.bytes = moved, .float_operations = (4 + 4 + 1) * count * heads * head_size};
    case kConvolution:
      return {.bytes = bytes, .float_operations = (2 * taps + 4) * count * columns};
    case kDeltaNet:
      return delta_net_work(*this, bytes);
    case kAttentionPrefill:
    case kAttentionDecode:
    case kPagedDecode:
      return attention_case_work(*this, bytes);
    case kExperts:
      return experts_work(*this);
    default:
      const double adapter = static_cast<double>(rank) * (rows + columns);
      return multiply_add(type, bytes, stored_values(*this) * count) +=
             multiply_add(TensorType::kF32, 4 * adapter, adapter * count);
  }
}

double KernelCase::memory_bytes() const {
  const double slots = kind == kExperts ? 1.0 * tokens * active_experts : 0;
  return copy_bytes(*this) + activation_bytes(*this) + 4 * (rank + slots) * (rows + columns) +
         8.0 * tokens * shared_rows;
}

}  // namespace dyno
