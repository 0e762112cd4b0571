#include "commands/kernels/kernel_catalog.h"

#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace {

using Numbers = std::vector<int>;
using CaseKind = KernelCase::Kind;

struct Heads {
  int query;
  int kv;
  int size;
};

KernelCase attention_case(CaseKind kind, const Heads& heads, TensorType cache = TensorType::kF16) {
  return {.kind = kind,
          .type = cache,
          .heads = heads.query,
          .kv_heads = heads.kv,
          .head_size = heads.size};
}

KernelCase windowed(KernelCase attention, int window) {
  attention.window = window;
  return attention;
}

KernelCase matmul_case(TensorType type, int rows, int columns) {
  return {.kind = CaseKind::kMatmul, .type = type, .rows = rows, .columns = columns};
}

// `gate` is the matmul of one expert's gate.
KernelCase experts_case(KernelCase gate, int active, int experts, const char* activation = "silu") {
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

  void add_ropes(int heads, int head_size, const Numbers& token_counts) {
    for (const char* pairing : {"adjacent", "halves"}) {
      for (const char* scaling : {"linear", "ntk"}) {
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

constexpr const char* kQuickCases[] = {"attention/prefill-f16-h8-kv8-d128-n128",
                                       "attention/prefill-f16-h32-kv8-d128-n256",
                                       "attention/decode-f16-h32-kv8-d128-n4096",
                                       "attention/decode-f16-h32-kv1-d128-n1024",
                                       "attention/paged-f16-h32-kv8-d128-n1024-s4",
                                       "rope/adjacent-linear-h32-d128-t32",
                                       "rope/halves-ntk-h32-d64-t32",
                                       "norm/rms-4096-t1",
                                       "norm/layer-4096-t1",
                                       "matmul/q4_k-4096x4096-t1",
                                       "matmul/q4_k-4096x4096-t4",
                                       "matmul/q4_k-4096x4096-t32",
                                       "matmul/q4_k-2048x2048-t512",
                                       "matmul/q4_0-4096x4096-t32",
                                       "matmul/q8_0-4096x4096-t1",
                                       "matmul/f32-512x512-t512",
                                       "matmul/experts-q4_k-768x2048-8of32-t1",
                                       "lora/r2-q4_k-4096x4096-t1",
                                       "lora/r16-q4_k-4096x4096-t32",
                                       "e2e/pp32-SmolLM2-135M:Q4_K_M",
                                       "e2e/tg8-SmolLM2-135M:Q4_K_M"};

void add_standard_attention(Catalog& catalog) {
  constexpr Heads kGrouped{32, 8, 128};
  for (const CaseKind phase : {CaseKind::kAttentionPrefill, CaseKind::kAttentionDecode}) {
    catalog.add_attention(attention_case(phase, {32, 32, 128}), {128, 512, 2048});
    catalog.add_attention(attention_case(phase, kGrouped), {128, 256, 512, 1024, 2048, 4096});
    catalog.add_attention(attention_case(phase, {32, 8, 64}), {128, 512, 2048});
    catalog.add_attention(attention_case(phase, {32, 4, 128}), {512});
    catalog.add_attention(attention_case(phase, {16, 2, 128}), {512});
    catalog.add_attention(attention_case(phase, {32, 1, 128}), {128, 512, 2048});
    for (const TensorType cache : {TensorType::kBF16, TensorType::kQ8_0}) {
      catalog.add_attention(attention_case(phase, kGrouped, cache), {1024});
    }
  }
  for (const int sequences : {1, 4, 8}) {
    catalog.add_attention(attention_case(CaseKind::kPagedDecode, kGrouped), {1024}, sequences);
  }
  catalog.add_attention(attention_case(CaseKind::kPagedDecode, kGrouped, TensorType::kQ8_0), {1024},
                        4);
  // These are the sliding windows of Gemma 3 and gpt-oss.
  for (const auto& [heads, window] : {std::pair{Heads{4, 1, 256}, 512}, {Heads{64, 8, 64}, 128}}) {
    catalog.add_attention(windowed(attention_case(CaseKind::kAttentionPrefill, heads), window),
                          {2048});
    catalog.add_attention(windowed(attention_case(CaseKind::kPagedDecode, heads), window), {4096});
  }
}

void add_standard_matmuls(const std::vector<TensorType>& types, Catalog& catalog) {
  using enum TensorType;
  for (const TensorType type : types) {
    catalog.add_each(matmul_case(type, 4096, 4096), {1, 4, 32, 512});
  }
  for (const auto& [rows, columns] :
       {std::pair{11008, 4096}, {4096, 11008}, {5120, 5120}, {8192, 8192}}) {
    catalog.add(matmul_case(kQ4_K, rows, columns));
  }
  for (const int size : {256, 1024}) catalog.add(matmul_case(kF32, size, size));
  // 127 and 129 fall on either side of a tile's edge.
  for (const int size : {127, 128, 129, 256, 512, 1024, 2048}) {
    catalog.add_each(matmul_case(kF32, size, size), {size});
  }
  catalog.add_each(experts_case(matmul_case(kQ4_K, 768, 2048), 8, 128), {1, 32, 512});
  for (const TensorType type : {kMXFP4, kNVFP4, kMXFP8, kAffine4, kAffine8}) {
    catalog.add_each(experts_case(matmul_case(type, 768, 2048), 8, 32), {1, 128});
  }
  for (const int tokens : {1, 64}) {
    catalog.add_each(experts_case(matmul_case(kQ4_K, 768, 2048), 8, 32, "gelu"), {tokens});
    catalog.add_each(experts_case(matmul_case(kMXFP4, 2880, 2880), 4, 8, "clamped"), {tokens});
  }
}

KernelCase matmul_of(const Tensor& matrix) {
  const auto size = [&](size_t axis) {
    return static_cast<int>(std::min<int64_t>(matrix.shape[axis], std::numeric_limits<int>::max()));
  };
  return matmul_case(matrix.type, size(1), size(0));
}

KernelCase experts_of(const Tensor& up, const ModelShape& shape) {
  KernelCase gate = matmul_of(up);
  // A case has one weight type, and the rows of its down matrices must be whole blocks of that
  // type.
  if (gate.rows % find_traits(up.type)->block_weights != 0) gate.type = TensorType::kQ5_0;
  return experts_case(gate, shape.active_experts, shape.experts,
                      shape.architecture == "gpt-oss" ? "clamped" : "silu");
}

void add_model_attention(const ModelShape& shape, bool quick, Catalog& catalog) {
  const Heads heads{shape.heads, shape.kv_heads, shape.head_size};
  const Numbers all{128, 512, 2048, 4096};
  catalog.add_attention(attention_case(CaseKind::kAttentionPrefill, heads),
                        quick ? Numbers{256} : all);
  catalog.add_attention(attention_case(CaseKind::kAttentionDecode, heads),
                        quick ? Numbers{4096} : all);
  const KernelCase paged = attention_case(CaseKind::kPagedDecode, heads);
  catalog.add_attention(paged, {1024}, 4);
  if (shape.sliding_window > 0) {
    catalog.add_attention(windowed(paged, shape.sliding_window), {4096});
  }
  catalog.add_ropes(shape.heads, shape.head_size, quick ? Numbers{32} : Numbers{1, 128});
}

// Adds a case for each distinct shape and type. The output head only ever sees one token, because a
// forward pass computes logits for its last token alone.
void add_model_matmuls(const GgufModel& model, const ModelShape& shape, const Numbers& token_counts,
                       const std::vector<TensorType>& types, Catalog& catalog, Reporter& reporter) {
  std::set<std::string> lacking;
  for (const Tensor& tensor : model.tensors()) {
    const bool is_head =
        tensor.name == (shape.tied_embeddings ? "token_embd.weight" : "output.weight");
    const bool is_matrix = tensor.shape[1] > 1 && tensor.name.ends_with(".weight");
    if (!is_matrix || !(is_head || tensor.name.starts_with("blk."))) continue;
    if (std::count(types.begin(), types.end(), tensor.type) == 0) {
      lacking.insert(type_name(tensor.type));
    } else if (tensor.shape[2] == 1) {
      catalog.add_each(matmul_of(tensor), is_head ? Numbers{1} : token_counts);
    } else if (tensor.name.ends_with("ffn_up_exps.weight")) {
      catalog.add_each(experts_of(tensor, shape), token_counts);
    }
  }
  if (lacking.empty()) return;
  reporter.warning(
      fmt::format("our engine has no kernel for this model's {} weights; they are left out.",
                  join({lacking.begin(), lacking.end()}, ", ")));
}

}  // namespace

std::vector<KernelCase> standard_cases(bool quick, const std::vector<TensorType>& types) {
  Catalog catalog;
  if (quick) {
    for (const char* name : kQuickCases) catalog.add(parse_kernel_case(name));
    return catalog.cases;
  }
  add_standard_attention(catalog);
  for (const int head_size : {64, 128}) catalog.add_ropes(32, head_size, {1, 128});
  catalog.add_norms({768, 1024, 2048, 4096, 8192});
  add_standard_matmuls(types, catalog);
  for (const int width : {768, 2048}) {
    catalog.add_loras(matmul_case(TensorType::kQ4_K, width, width), {1});
  }
  catalog.add_loras(matmul_case(TensorType::kQ4_K, 4096, 4096), {1, 32});
  for (const char* model :
       {"SmolLM2-135M:Q4_K_M", "Llama-3.2-1B:Q4_K_M", "Llama-2-7B:Q4_K_M:layers=2"}) {
    catalog.add_end_to_end(model, {32, 128});
  }
  return catalog.cases;
}

std::vector<KernelCase> model_cases(const ModelSource& source, bool quick,
                                    const std::vector<TensorType>& types, Reporter& reporter) {
  const ModelShape shape = read_shape(source.model());
  const Numbers token_counts = quick ? Numbers{1, 32} : Numbers{1, 4, 32, 512};
  Catalog catalog;
  if (shape.heads > 0 && shape.kv_heads > 0) add_model_attention(shape, quick, catalog);
  catalog.add_norms({shape.hidden});
  add_model_matmuls(source.model(), shape, token_counts, types, catalog, reporter);
  if (const Tensor* query = source.model().find("blk.0.attn_q.weight");
      query != nullptr && is_weight_type(query->type)) {
    catalog.add_loras(matmul_of(*query), quick ? Numbers{1} : Numbers{1, 32});
  }
  catalog.add_end_to_end(case_model_name(source), {quick ? 32 : 128});
  // A model's header may hold any numbers, and a runtime accepts only a case whose name parses.
  try {
    for (const KernelCase& made : catalog.cases) parse_kernel_case(made.name());
  } catch (const UsageError& failure) {
    throw Error("the shapes of {} do not make kernel cases: {}", source.name(), failure.what());
  }
  return catalog.cases;
}

std::string case_model_name(const ModelSource& source) {
  const std::string& name = source.name();
  return std::string(
      trim(name.starts_with(kSyntheticPrefix) ? name.substr(kSyntheticPrefix.size()) : name));
}

}  // namespace dyno
