#pragma once

#include <algorithm>
#include <climits>
#include <set>
#include <string>
#include <vector>

#include "model/cost/kernel_case.h"

// What the built-in cases and a model's cases are put together with.
namespace dyno::case_list {

using Numbers = std::vector<int>;
using CaseKind = KernelCase::Kind;

struct Heads {
  int query;
  int kv;
  int size;
};

inline KernelCase attention_case(CaseKind kind, const Heads& heads,
                                 TensorType cache = TensorType::kF16) {
  return {.kind = kind,
          .type = cache,
          .heads = heads.query,
          .kv_heads = heads.kv,
          .head_size = heads.size};
}

inline KernelCase windowed(KernelCase attention, int window) {
  attention.window = window;
  return attention;
}

// `heads` has the value heads in place of query heads, and the key heads in place of KV heads.
inline KernelCase delta_net_case(const Heads& heads) {
  return attention_case(CaseKind::kDeltaNet, heads, TensorType::kF32);
}

inline KernelCase matmul_case(TensorType type, int rows, int columns) {
  return {.kind = CaseKind::kMatmul, .type = type, .rows = rows, .columns = columns};
}

// `gate` is the matmul of one expert's gate.
inline KernelCase experts_case(KernelCase gate, int active, int experts,
                               GateActivation activation = GateActivation::kSilu) {
  gate.kind = CaseKind::kExperts;
  gate.active_experts = active;
  gate.experts = experts;
  gate.activation = activation;
  return gate;
}

// Collects cases in order, and leaves out repeats.
class Catalog {
 public:
  void add(const KernelCase& shape) {
    if (names_.insert(shape.name()).second) cases.push_back(shape);
  }

  void add_each(KernelCase shape, const Numbers& token_counts) {
    for (const int tokens : token_counts) {
      shape.tokens = tokens;
      add(shape);
    }
  }

  // Only paged attention has several sequences, with one token each.
  void add_attention(KernelCase shape, const Numbers& lengths, int sequences = 1) {
    for (const int length : lengths) {
      shape.positions = length;
      shape.tokens = shape.kind == CaseKind::kAttentionPrefill ? length : sequences;
      add(shape);
    }
  }

  // Adds the whole step, and then its convolution and its gated norm alone.
  void add_delta_net(const KernelCase& delta, const Numbers& token_counts) {
    add_each(delta, token_counts);
    const auto channels = static_cast<int>(
        std::min(1.0 * INT_MAX, (2.0 * delta.kv_heads + delta.heads) * delta.head_size));
    add_each({.kind = CaseKind::kConvolution, .columns = channels, .taps = delta.taps}, {1, 128});
    add_each({.kind = CaseKind::kGatedNorm, .heads = delta.heads, .head_size = delta.head_size},
             {1, 128});
  }

  void add_ropes(int heads, int head_size, const Numbers& token_counts) {
    for (const auto pairing : {KernelCase::Pairing::kAdjacent, KernelCase::Pairing::kHalves}) {
      for (const auto scaling : {KernelCase::Scaling::kLinear, KernelCase::Scaling::kNtk}) {
        add_each({.kind = CaseKind::kRope,
                  .heads = heads,
                  .head_size = head_size,
                  .pairing = pairing,
                  .scaling = scaling},
                 token_counts);
      }
    }
  }

  void add_norms(const Numbers& widths) {
    for (const CaseKind kind : {CaseKind::kRmsNorm, CaseKind::kLayerNorm}) {
      for (const int width : widths) add_each({.kind = kind, .columns = width}, {1, 128});
    }
  }

  void add_loras(KernelCase matmul, const Numbers& token_counts) {
    matmul.kind = CaseKind::kLora;
    for (const int rank : {1, 2, 8, 16}) {
      matmul.rank = rank;
      add_each(matmul, token_counts);
    }
  }

  void add_end_to_end(const std::string& model, const Numbers& prompt_sizes) {
    add_each({.kind = CaseKind::kModelPrefill, .model = model}, prompt_sizes);
    add({.kind = CaseKind::kModelDecode, .tokens = 8, .model = model});
  }

  std::vector<KernelCase> cases;

 private:
  std::set<std::string> names_;
};

}  // namespace dyno::case_list
