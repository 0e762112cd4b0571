#include "model/arch/engine_support.h"

#include <algorithm>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "model/arch/family.h"
#include "model/arch/tensor_list.h"

namespace dyno {
namespace {

constexpr TensorType kTypesWithoutCudaKernel[] = {TensorType::kQ2_K, TensorType::kQ3_K,
                                                  TensorType::kIQ4_NL, TensorType::kIQ4_XS};

// Returns what the forward pass lacks for this layer, or nothing if it can run it.
std::string_view missing_feature(const LayerSpec& layer) {
  if (std::holds_alternative<RecurrentSpec>(layer.mixer) || layer.parallel_mixer) {
    return "recurrent layers";
  }
  if (std::holds_alternative<LatentAttentionSpec>(layer.mixer)) return "latent attention";
  const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
  if (attention == nullptr) return "layers without attention";
  if (std::holds_alternative<std::monostate>(layer.ffn)) return "layers without an FFN";
  if (!attention->dimensions.has_own_cache) return "shared KV caches";
  if (attention->dimensions.key_size != attention->dimensions.value_size) {
    return "keys and values of different sizes";
  }
  return attention->style.qk_norm == QkNorm::kAcrossHeads ? "norms across heads" : "";
}

std::unordered_set<std::string> engine_tensor_names(const ModelSpec& spec) {
  std::unordered_set<std::string> names{weight_name(TensorRole::kRopeFactors)};
  for (const TensorSpec& tensor : tensors_of_model(spec)) {
    names.insert(tensor.name());
    if (tensor.is_matrix()) names.insert(bias_name(tensor.role, tensor.layer));
  }
  return names;
}

void require_known_tensors(const GgufModel& model, const ModelSpec& spec) {
  for (const LayerSpec& layer : spec.layers) {
    if (const std::string_view feature = missing_feature(layer); !feature.empty()) {
      throw Unavailable(
          "our engine does not run {}, which this {} model has. Use --backend llama-bench.",
          feature, spec.shape.architecture);
    }
  }
  const std::unordered_set<std::string> known = engine_tensor_names(spec);
  for (const Tensor& tensor : model.tensors()) {
    if (!is_weight_type(tensor.type)) {
      throw Unavailable(
          "our engine has no kernel for {} weights, which {} has. Use --backend llama-bench for "
          "this model.",
          type_name(tensor.type), tensor.name);
    }
    if (!known.contains(std::string(tensor.name))) {
      throw Unavailable(
          "our engine does not know the tensor {} of this {} model. Use --backend llama-bench.",
          tensor.name, spec.shape.architecture);
    }
  }
}

void require_known_rope_scaling(const ModelSpec& spec) {
  if (!spec.unknown_rope_scaling) return;
  throw Unavailable("our engine does not have the RoPE scaling '{}'. Use --backend llama-bench.",
                    *spec.unknown_rope_scaling);
}

void require_cuda_support(const GgufModel& model, const ModelShape& shape, TensorType cache_type) {
  const std::string embedding = weight_name(TensorRole::kEmbedding);
  for (const Tensor& tensor : model.tensors()) {
    // The CPU does the embedding lookups, so that table needs a kernel only as a tied head.
    if (tensor.name == embedding && !shape.tied_embeddings) continue;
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
  if (shape.head_size > kMaxCudaHeadSize) {
    throw Unavailable("the cuda runtime has heads of up to {}, not {}. Use --backend llama-bench.",
                      kMaxCudaHeadSize, shape.head_size);
  }
}

bool has_consistent_attention(const LayerSpec& layer) {
  const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
  if (attention == nullptr) return true;
  const AttentionDimensions& sizes = attention->dimensions;
  return sizes.key_size > 0 && sizes.heads % sizes.kv_heads == 0 &&
         sizes.query_width() <= kMaxDimension;
}

bool has_consistent_dimensions(const GgufModel& model, const ModelSpec& spec) {
  const ModelShape& shape = spec.shape;
  const bool has_ffn = shape.experts == 0
                           ? shape.feed_forward > 0
                           : shape.expert_feed_forward > 0 && shape.active_experts > 0 &&
                                 shape.active_experts <= shape.experts;
  return has_ffn && !spec.layers.empty() && shape.layers <= std::ssize(model.tensors()) &&
         shape.hidden > 0 && shape.vocabulary > 0 && shape.heads > 0 && shape.kv_heads > 0 &&
         std::all_of(spec.layers.begin(), spec.layers.end(), has_consistent_attention);
}

void require_engine_family(std::string_view architecture) {
  std::vector<std::string> names;
  for (const Family& family : all_families()) {
    if (family.coverage != SpecCoverage::kForwardPass) continue;
    if (family.architecture == architecture) return;
    names.emplace_back(family.architecture);
  }
  throw Unavailable(
      "our engine does not run the {} architecture (it runs {}). Use --backend "
      "llama-bench for this model.",
      architecture, join(names, ", "));
}

// Checks the family first, so that an unknown one is named whatever else is odd in its header.
ModelSpec read_spec_of_engine_family(const GgufModel& model) {
  require_engine_family(read_shape(model).architecture);
  return read_spec(model);
}

}  // namespace

void require_engine_tensors(const GgufModel& model) {
  require_known_tensors(model, read_spec_of_engine_family(model));
}

void require_engine_support(const GgufModel& model, TensorType cache_type, EngineDevice device) {
  const ModelSpec spec = read_spec_of_engine_family(model);
  require_known_tensors(model, spec);
  require_known_rope_scaling(spec);
  if (device == EngineDevice::kCuda) require_cuda_support(model, spec.shape, cache_type);
}

ModelSpec read_runnable_spec(const GgufModel& model) {
  ModelSpec spec = read_spec_of_engine_family(model);
  if (!has_consistent_dimensions(model, spec)) {
    throw Error(
        "{} is damaged or incomplete: its dimensions are missing or do not fit together. "
        "See them with 'llm-dyno model show'.",
        model.path().string());
  }
  require_known_tensors(model, spec);
  require_known_rope_scaling(spec);
  return spec;
}

}  // namespace dyno
