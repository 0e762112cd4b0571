#include "commands/kernels/kernel_catalog.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/progress.h"
#include "base/text.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace {

using Numbers = std::vector<int>;

class Catalog {
 public:
  // Leaves out a repeat.
  template <class... Arguments>
  void add(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    const KernelCase shape =
        parse_kernel_case(fmt::format(format, std::forward<Arguments>(arguments)...));
    if (names_.insert(shape.name()).second) cases.push_back(shape);
  }

  void add_attention(const char* phase, const char* type, int heads, int kv_heads, int head_size,
                     const Numbers& lengths) {
    for (const int length : lengths) {
      add("attention/{}-{}-h{}-kv{}-d{}-n{}", phase, type, heads, kv_heads, head_size, length);
    }
  }

  void add_ropes(int heads, int head_size, const Numbers& token_counts) {
    for (const char* pairing : {"adjacent", "halves"}) {
      for (const char* scaling : {"linear", "ntk"}) {
        for (const int tokens : token_counts) {
          add("rope/{}-{}-h{}-d{}-t{}", pairing, scaling, heads, head_size, tokens);
        }
      }
    }
  }

  // `start` is a name up to its number of tokens.
  void add_each(const std::string& start, const Numbers& token_counts) {
    for (const int tokens : token_counts) add("{}-t{}", start, tokens);
  }

  void add_loras(const std::string& matrix, const Numbers& token_counts) {
    for (const int rank : {1, 2, 8, 16}) {
      add_each(fmt::format("lora/r{}-{}", rank, matrix), token_counts);
    }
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
  for (const char* phase : {"prefill", "decode"}) {
    catalog.add_attention(phase, "f16", 32, 32, 128, {128, 512, 2048});
    catalog.add_attention(phase, "f16", 32, 8, 128, {128, 256, 512, 1024, 2048, 4096});
    catalog.add_attention(phase, "f16", 32, 8, 64, {128, 512, 2048});
    catalog.add_attention(phase, "f16", 32, 4, 128, {512});
    catalog.add_attention(phase, "f16", 16, 2, 128, {512});
    catalog.add_attention(phase, "f16", 32, 1, 128, {128, 512, 2048});
    for (const char* type : {"bf16", "q8_0"}) {
      catalog.add_attention(phase, type, 32, 8, 128, {1024});
    }
  }
  for (const int sequences : {1, 4, 8}) {
    catalog.add("attention/paged-f16-h32-kv8-d128-n1024-s{}", sequences);
  }
  catalog.add("attention/paged-q8_0-h32-kv8-d128-n1024-s4");
  // The windows of Gemma 3 and gpt-oss.
  for (const auto& [heads, window] : {std::pair{"h4-kv1-d256", 512}, {"h64-kv8-d64", 128}}) {
    catalog.add("attention/prefill-f16-{}-n2048-w{}", heads, window);
    catalog.add("attention/paged-f16-{}-n4096-s1-w{}", heads, window);
  }
}

void add_standard_matmuls(const std::vector<TensorType>& types, Catalog& catalog) {
  for (const TensorType type : types) {
    catalog.add_each(fmt::format("matmul/{}-4096x4096", type_name(type)), {1, 4, 32, 512});
  }
  for (const char* size : {"11008x4096", "4096x11008", "5120x5120", "8192x8192"}) {
    catalog.add("matmul/q4_k-{}-t1", size);
  }
  for (const int size : {256, 1024}) catalog.add("matmul/f32-{0}x{0}-t1", size);
  // The odd sizes fall either side of a tile's edge.
  for (const int size : {127, 128, 129, 256, 512, 1024, 2048}) {
    catalog.add("matmul/f32-{0}x{0}-t{0}", size);
  }
  catalog.add_each("matmul/experts-q4_k-768x2048-8of128", {1, 32, 512});
  for (const char* storage : {"mxfp4", "nvfp4", "mxfp8", "affine4", "affine8"}) {
    catalog.add_each(fmt::format("matmul/experts-{}-768x2048-8of32", storage), {1, 128});
  }
  for (const int tokens : {1, 64}) {
    catalog.add("matmul/experts-q4_k-768x2048-8of32-t{}-gelu", tokens);
    catalog.add("matmul/experts-mxfp4-2880x2880-4of8-t{}-clamped", tokens);
  }
}

void add_model_experts(const Tensor& up, const ModelShape& shape, const Numbers& token_counts,
                       Catalog& catalog) {
  // A case has one type, and the down matrices' rows must be whole blocks of it.
  const bool fits = up.shape[1] % find_traits(up.type)->block_weights == 0;
  for (const int tokens : token_counts) {
    catalog.add("matmul/experts-{}-{}x{}-{}of{}-t{}-{}", fits ? type_name(up.type) : "q5_0",
                up.shape[1], up.shape[0], shape.active_experts, shape.experts, tokens,
                shape.architecture == "gpt-oss" ? "clamped" : "silu");
  }
}

// One of each shape and type. Only a pass's last token goes through the head.
void add_model_matmuls(const GgufModel& model, const ModelShape& shape, const Numbers& token_counts,
                       const std::vector<TensorType>& types, Catalog& catalog) {
  std::set<std::string> lacking;
  for (const Tensor& tensor : model.tensors()) {
    const bool is_head =
        tensor.name == (shape.tied_embeddings ? "token_embd.weight" : "output.weight");
    const bool is_matrix = tensor.shape[1] > 1 && tensor.name.ends_with(".weight");
    if (!is_matrix || !(is_head || tensor.name.starts_with("blk."))) continue;
    if (std::count(types.begin(), types.end(), tensor.type) == 0) {
      lacking.insert(type_name(tensor.type));
      continue;
    }
    const std::string matrix =
        fmt::format("{}-{}x{}", type_name(tensor.type), tensor.shape[1], tensor.shape[0]);
    if (tensor.shape[2] == 1) {
      catalog.add_each("matmul/" + matrix, is_head ? Numbers{1} : token_counts);
    } else if (tensor.name.ends_with("ffn_up_exps.weight")) {
      add_model_experts(tensor, shape, token_counts, catalog);
    }
  }
  if (lacking.empty()) return;
  print_warning(
      fmt::format("our engine has no kernel for this model's {} weights; they are left out.",
                  join({lacking.begin(), lacking.end()}, ", ")));
}

}  // namespace

std::vector<KernelCase> standard_cases(bool quick, const std::vector<TensorType>& types) {
  Catalog catalog;
  if (quick) {
    for (const char* name : kQuickCases) catalog.add("{}", name);
    return catalog.cases;
  }
  add_standard_attention(catalog);
  for (const int head_size : {64, 128}) catalog.add_ropes(32, head_size, {1, 128});
  for (const char* kind : {"rms", "layer"}) {
    for (const int width : {768, 1024, 2048, 4096, 8192}) {
      catalog.add_each(fmt::format("norm/{}-{}", kind, width), {1, 128});
    }
  }
  add_standard_matmuls(types, catalog);
  for (const int width : {768, 2048}) catalog.add_loras(fmt::format("q4_k-{0}x{0}", width), {1});
  catalog.add_loras("q4_k-4096x4096", {1, 32});
  for (const char* model :
       {"SmolLM2-135M:Q4_K_M", "Llama-3.2-1B:Q4_K_M", "Llama-2-7B:Q4_K_M:layers=2"}) {
    for (const char* test : {"pp32", "pp128", "tg8"}) catalog.add("e2e/{}-{}", test, model);
  }
  return catalog.cases;
}

std::vector<KernelCase> model_cases(const ModelSource& source, bool quick,
                                    const std::vector<TensorType>& types) {
  const ModelShape shape = read_shape(source.model());
  const Numbers token_counts = quick ? Numbers{1, 32} : Numbers{1, 4, 32, 512};
  Catalog catalog;
  try {
    if (shape.heads > 0 && shape.kv_heads > 0) {
      const Numbers all{128, 512, 2048, 4096};
      const auto add = [&](const char* phase, const Numbers& lengths) {
        catalog.add_attention(phase, "f16", shape.heads, shape.kv_heads, shape.head_size, lengths);
      };
      add("prefill", quick ? Numbers{256} : all);
      add("decode", quick ? Numbers{4096} : all);
      const std::string paged = fmt::format("attention/paged-f16-h{}-kv{}-d{}", shape.heads,
                                            shape.kv_heads, shape.head_size);
      catalog.add("{}-n1024-s4", paged);
      if (shape.sliding_window > 0) catalog.add("{}-n4096-s1-w{}", paged, shape.sliding_window);
      catalog.add_ropes(shape.heads, shape.head_size, quick ? Numbers{32} : Numbers{1, 128});
    }
    for (const char* kind : {"rms", "layer"}) {
      catalog.add_each(fmt::format("norm/{}-{}", kind, shape.hidden), {1, 128});
    }
    add_model_matmuls(source.model(), shape, token_counts, types, catalog);
    if (const Tensor* query = source.model().find("blk.0.attn_q.weight");
        query != nullptr && is_weight_type(query->type)) {
      catalog.add_loras(
          fmt::format("{}-{}x{}", type_name(query->type), query->shape[1], query->shape[0]),
          quick ? Numbers{1} : Numbers{1, 32});
    }
  } catch (const UsageError& failure) {
    throw Error("the shapes of {} do not make kernel cases: {}", source.name(), failure.what());
  }
  catalog.add("e2e/pp{}-{}", quick ? 32 : 128, case_model_name(source));
  catalog.add("e2e/tg8-{}", case_model_name(source));
  return catalog.cases;
}

std::string case_model_name(const ModelSource& source) {
  const std::string& name = source.name();
  return std::string(
      trim(name.starts_with(kSyntheticPrefix) ? name.substr(kSyntheticPrefix.size()) : name));
}

}  // namespace dyno
