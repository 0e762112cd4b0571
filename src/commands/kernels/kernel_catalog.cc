#include "commands/kernels/kernel_catalog.h"

#include "commands/kernels/case_list.h"

namespace dyno {
namespace case_list {
namespace {

constexpr const char* kQuickCases[] = {"attention/prefill-f16-h8-kv8-d128-n128",
                                       "attention/prefill-f16-h32-kv8-d128-n256",
                                       "attention/decode-f16-h32-kv8-d128-n4096",
                                       "attention/decode-f16-h32-kv1-d128-n1024",
                                       "attention/paged-f16-h32-kv8-d128-n1024-s4",
                                       "recurrent/delta-h32-k16-d128-t1",
                                       "recurrent/delta-h32-k16-d128-t32",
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
                                       "matmul/iq3_s-4096x4096-t1",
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
    for (const TensorType cache : {TensorType::kBF16, TensorType::kQ8_0, TensorType::kQ4_0}) {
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
    catalog.add_each(experts_case(matmul_case(kQ4_K, 768, 2048), 8, 32, GateActivation::kGeluTanh),
                     {tokens});
    catalog.add_each(
        experts_case(matmul_case(kMXFP4, 2880, 2880), 4, 8, GateActivation::kClampedSwiglu),
        {tokens});
  }
}

// These are the heads of Qwen3.8-27B, Qwen3.6-35B-A3B, Gemma 4's two kinds of layer, and
// GLM-4.7-Flash.
void add_large_heads(Catalog& catalog) {
  KernelCase latent = attention_case(CaseKind::kAttentionDecode, {20, 1, 576});
  latent.value_size = 512;
  for (KernelCase shape : {attention_case(CaseKind::kAttentionDecode, {24, 4, 256}),
                           attention_case(CaseKind::kAttentionDecode, {16, 2, 256}),
                           attention_case(CaseKind::kAttentionDecode, {16, 2, 512}), latent}) {
    catalog.add_attention(shape, {4096, 16384});
    shape.kind = CaseKind::kAttentionPrefill;
    catalog.add_attention(shape, {1024});
  }
  catalog.add_attention(windowed(attention_case(CaseKind::kPagedDecode, {16, 8, 256}), 1024),
                        {4096});
  catalog.add_attention(attention_case(CaseKind::kAttentionDecode, {24, 4, 256}, TensorType::kQ4_0),
                        {16384});
}

// These are the delta nets of Qwen3.6-35B-A3B and Qwen3.8-27B, and GLM-5.3-Flash's KDA.
void add_standard_recurrent(Catalog& catalog) {
  catalog.add_delta_net(delta_net_case({32, 16, 128}), {1, 4, 32, 512});
  catalog.add_each(delta_net_case({48, 16, 128}), {1, 512});
  KernelCase batch = delta_net_case({32, 16, 128});
  batch.sequences = 4;
  catalog.add(batch);
  KernelCase kda = delta_net_case({64, 64, 128});
  kda.has_channel_decay = true;
  catalog.add_each(kda, {1, 512});
}

// These have the widths of Qwen3.6-35B-A3B and GLM-4.7-Flash, with a quarter of their experts.
void add_shared_experts(Catalog& catalog) {
  for (const TensorType type : {TensorType::kQ4_K, TensorType::kIQ3_S}) {
    KernelCase qwen = experts_case(matmul_case(type, 512, 2048), 8, 64);
    qwen.shared_rows = 512;
    catalog.add_each(qwen, {1, 4, 128});
  }
  KernelCase glm = experts_case(matmul_case(TensorType::kQ4_K, 1536, 2048), 4, 16);
  glm.shared_rows = 1536;
  glm.scoring = KernelCase::Scoring::kSigmoid;
  catalog.add_each(glm, {1, 128});
}

// `--layout in-place` runs every matmul so, and these few run so without it.
void add_in_place_matmuls(Catalog& catalog) {
  for (const TensorType type : {TensorType::kQ4_K, TensorType::kIQ3_S, TensorType::kIQ2_XXS}) {
    catalog.add_each(matmul_case(type, 4096, 4096).in_layout(WeightLayout::kInPlace), {1, 4, 512});
  }
}

}  // namespace
}  // namespace case_list

std::vector<KernelCase> standard_cases(bool quick, const std::vector<TensorType>& types) {
  using namespace case_list;
  Catalog catalog;
  if (quick) {
    for (const char* name : kQuickCases) catalog.add(parse_kernel_case(name));
    return catalog.cases;
  }
  add_standard_attention(catalog);
  add_large_heads(catalog);
  add_standard_recurrent(catalog);
  for (const int head_size : {64, 128}) catalog.add_ropes(32, head_size, {1, 128});
  catalog.add_norms({768, 1024, 2048, 4096, 8192});
  add_standard_matmuls(types, catalog);
  add_shared_experts(catalog);
  add_in_place_matmuls(catalog);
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

}  // namespace dyno
