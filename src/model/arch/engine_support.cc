#include "model/arch/engine_support.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr EngineFamily kEngineFamilies[] = {
    {.architecture = "llama", .rotates_halves = false},
    {.architecture = "qwen2"},
    {.architecture = "qwen3", .normalizes_heads = true},
    {.architecture = "qwen3moe", .normalizes_heads = true},
    {.architecture = "gemma3", .normalizes_heads = true, .normalizes_branches = true},
    {.architecture = "gpt-oss", .has_sinks = true, .feed_forward_norm = "post_attention_norm"},
};

constexpr TensorType kTypesWithoutCudaKernel[] = {TensorType::kQ2_K, TensorType::kQ3_K,
                                                  TensorType::kIQ4_NL, TensorType::kIQ4_XS};
constexpr int kLargestCudaHeadSize = 256;

// The tensors that the engine reads, with "blk." in place of a layer's "blk.N.".
std::set<std::string> engine_tensor_names(const EngineFamily& family, const ModelShape& shape) {
  std::vector<std::string> vectors{"rope_freqs", "output_norm", "blk.attn_norm",
                                   std::string("blk.") + family.feed_forward_norm};
  if (family.normalizes_heads) {
    vectors.insert(vectors.end(), {"blk.attn_q_norm", "blk.attn_k_norm"});
  }
  if (family.normalizes_branches) {
    vectors.insert(vectors.end(), {"blk.post_attention_norm", "blk.post_ffw_norm"});
  }
  if (family.has_sinks) vectors.emplace_back("blk.attn_sinks");
  std::vector<std::string> matrices{"token_embd", "output",     "blk.attn_q",
                                    "blk.attn_k", "blk.attn_v", "blk.attn_output"};
  for (const char* part : {"gate", "up", "down"}) {
    matrices.push_back(fmt::format("blk.ffn_{}{}", part, shape.experts > 0 ? "_exps" : ""));
  }
  if (shape.experts > 0) matrices.emplace_back("blk.ffn_gate_inp");
  std::set<std::string> names;
  for (const std::string& stem : vectors) names.insert(stem + ".weight");
  for (const std::string& stem : matrices) names.insert({stem + ".weight", stem + ".bias"});
  return names;
}

// A layer beyond the model's count keeps its number, so that its tensors are not known.
std::string without_layer_number(std::string_view name, int layers) {
  const size_t dot = name.find('.', 4);
  const bool is_in_layer = name.starts_with("blk.") && dot != std::string_view::npos &&
                           parse_integer(name.substr(4, dot - 4)).value_or(layers) < layers;
  return is_in_layer ? fmt::format("blk{}", name.substr(dot)) : std::string(name);
}

void require_cuda_support(const GgufModel& model, const ModelShape& shape, TensorType cache_type) {
  for (const Tensor& tensor : model.tensors()) {
    // The CPU does the embedding lookups, so that table needs a kernel only as a tied head.
    if (tensor.name == "token_embd.weight" && !shape.tied_embeddings) continue;
    if (std::count(std::begin(kTypesWithoutCudaKernel), std::end(kTypesWithoutCudaKernel),
                   tensor.type) == 0) {
      continue;
    }
    throw Unavailable(
        "the cuda runtime has no kernel for {} weights, which {} has. Use --backend llama-bench.",
        type_name(tensor.type), tensor.name);
  }
  if (is_quantized(cache_type)) {
    throw Unavailable("the cuda runtime has no {} KV cache. Use --kv-type f16 or bf16.",
                      type_name(cache_type));
  }
  if (shape.head_size > kLargestCudaHeadSize) {
    throw Unavailable("the cuda runtime has heads of up to {}, not {}. Use --backend llama-bench.",
                      kLargestCudaHeadSize, shape.head_size);
  }
}

}  // namespace

const EngineFamily& require_engine_family(std::string_view architecture) {
  std::vector<std::string> names;
  for (const EngineFamily& family : kEngineFamilies) {
    if (family.architecture == architecture) return family;
    names.emplace_back(family.architecture);
  }
  throw Unavailable(
      "our engine does not run the {} architecture (it runs {}). Use --backend "
      "llama-bench for this model.",
      architecture, join(names, ", "));
}

void require_engine_tensors(const GgufModel& model, const ModelShape& shape) {
  const std::set<std::string> known =
      engine_tensor_names(require_engine_family(shape.architecture), shape);
  for (const Tensor& tensor : model.tensors()) {
    if (!is_weight_type(tensor.type)) {
      throw Unavailable(
          "our engine has no kernel for {} weights, which {} has. Use --backend llama-bench for "
          "this model.",
          type_name(tensor.type), tensor.name);
    }
    if (!known.contains(without_layer_number(tensor.name, shape.layers))) {
      throw Unavailable(
          "our engine does not know the tensor {} of this {} model. Use --backend llama-bench.",
          tensor.name, shape.architecture);
    }
  }
}

void require_engine_support(const GgufModel& model, TensorType cache_type, EngineDevice device) {
  const ModelShape shape = read_shape(model);
  require_engine_tensors(model, shape);
  const std::string_view scaling =
      model.metadata().text(shape.architecture + ".rope.scaling.type").value_or("none");
  if (scaling != "none" && scaling != "linear" && scaling != "yarn") {
    throw Unavailable("our engine does not have the RoPE scaling '{}'. Use --backend llama-bench.",
                      scaling);
  }
  if (device == EngineDevice::kCuda) require_cuda_support(model, shape, cache_type);
}

}  // namespace dyno
