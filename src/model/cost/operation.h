#pragma once

#include <array>
#include <string_view>

namespace dyno {

// The parts of a forward pass, in their order.
enum class Operation {
  kEmbedding,
  kInputs,  // This normalizes and quantizes the activations before each matmul.
  kQueryKeyValue,
  kRopeAndStore,
  kAttention,
  kRecurrence,
  kAttentionOutput,
  kRouter,
  kGateAndUp,
  kDown,
  kHead,
};

inline constexpr std::array<std::string_view, 11> kOperationNames{
    "embedding",  "norm-and-quantize", "qkv",    "rope-and-store", "attention",
    "recurrence", "attention-output",  "router", "gate-up",        "down",
    "head"};

template <class Value>
struct ByOperation : std::array<Value, kOperationNames.size()> {
  Value& of(Operation operation) { return (*this)[static_cast<size_t>(operation)]; }
};

}  // namespace dyno
