#include "model/arch/engine_support.h"

#include <algorithm>
#include <functional>
#include <string>
#include <tuple>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "model/arch/family.h"
#include "model/arch/tensor_list.h"

namespace dyno {
namespace {

// These are the limits of the delta net's kernels.
constexpr int kDeltaNetHeadStep = 16;
constexpr int kMaxDeltaNetHeadSize = 1024;
constexpr int kMaxDeltaNetTaps = 8;

std::string_view missing_feature(const RecurrentSpec& recurrent) {
  if (recurrent.kind != RecurrentSpec::Kind::kDeltaNet) return "recurrent layers of this kind";
  const int size = recurrent.state_size;
  if (size == 0 || size % kDeltaNetHeadStep != 0 || size > kMaxDeltaNetHeadSize ||
      recurrent.groups == 0 || recurrent.heads == 0 || recurrent.heads % recurrent.groups != 0 ||
      recurrent.inner_size != int64_t{recurrent.heads} * size ||
      recurrent.history_tokens >= kMaxDeltaNetTaps) {
    return "gated delta nets of these sizes";
  }
  return "";
}

// Whether the layer reads the cache of one that stores what it needs.
bool can_share_cache(const ModelSpec& spec, const AttentionSpec& attention) {
  const int source = attention.cache_layer.value_or(-1);
  const auto* owner = source < 0 ? nullptr : std::get_if<AttentionSpec>(&spec.layers[source].mixer);
  const auto cached = [](const AttentionDimensions& sizes) {
    return std::tuple(sizes.kv_heads, sizes.key_size, sizes.window);
  };
  return owner != nullptr && owner->dimensions.has_own_cache && owner->rope == attention.rope &&
         cached(owner->dimensions) == cached(attention.dimensions);
}

// Returns what the forward pass lacks for this layer, or nothing if it can run it.
std::string_view missing_feature(const ModelSpec& spec, const LayerSpec& layer) {
  if (layer.parallel_mixer) return "recurrent layers beside attention";
  if (std::holds_alternative<LatentAttentionSpec>(layer.mixer)) return "latent attention";
  if (std::holds_alternative<std::monostate>(layer.mixer)) return "layers without attention";
  if (std::holds_alternative<std::monostate>(layer.ffn)) return "layers without an FFN";
  if (const auto* recurrent = std::get_if<RecurrentSpec>(&layer.mixer)) {
    return missing_feature(*recurrent);
  }
  const auto& attention = std::get<AttentionSpec>(layer.mixer);
  if (!attention.dimensions.has_own_cache && !can_share_cache(spec, attention)) {
    return "shared KV caches in this arrangement";
  }
  if (attention.dimensions.key_size != attention.dimensions.value_size) {
    return "keys and values of different sizes";
  }
  return attention.style.qk_norm == QkNorm::kAcrossHeads ? "norms across heads" : "";
}

std::unordered_set<std::string> engine_tensor_names(const GgufModel& model, const ModelSpec& spec) {
  std::unordered_set<std::string> names{weight_name(TensorRole::kRopeFactors)};
  for (const TensorSpec& tensor : tensors_of_model(spec)) {
    names.insert(tensor.name());
    if (tensor.is_matrix()) names.insert(bias_name(tensor.role, tensor.layer));
    if (!tensor.may_be_scaled()) continue;
    // The engine applies one factor to each expert, and none to single rows or blocks.
    const Tensor* scales = model.find(scale_name(tensor.role, tensor.layer));
    if (scales != nullptr && scales->weights() == (tensor.shape.size() > 2 ? tensor.shape[2] : 1)) {
      names.emplace(scales->name);
    }
  }
  return names;
}

void require_known_tensors(const GgufModel& model, const ModelSpec& spec) {
  for (const LayerSpec& layer : spec.layers) {
    if (const std::string_view feature = missing_feature(spec, layer); !feature.empty()) {
      throw Unavailable(
          "our engine does not run {}, which this {} model has. Use --backend llama-bench.",
          feature, spec.shape.architecture);
    }
  }
  const std::unordered_set<std::string> known = engine_tensor_names(model, spec);
  for (const Tensor& tensor : model.tensors()) {
    if (is_irrelevant_tensor(spec, tensor.name)) continue;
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

// Returns a key that changes llama.cpp's result and that the engine does not apply, or nothing.
std::string unapplied_key(const GgufModel& model, const ModelSpec& spec) {
  // With this key, weights are stored rotated, and activations must be rotated to match.
  constexpr std::string_view kHadamardKey = "prism.hadamard.version";
  if (model.metadata().find(kHadamardKey) != nullptr) return std::string(kHadamardKey);
  const Hyperparameters header(model, spec.shape.architecture);
  if (header.number("attention.causal", 1) == 0) return "attention.causal";
  if (header.number("expert_group_count", 1) > 1) return "expert_group_count";
  const std::vector<double>& active = header.values("expert_used_count");
  if (std::adjacent_find(active.begin(), active.end(), std::not_equal_to{}) != active.end()) {
    return "expert_used_count";
  }
  return spec.unapplied_key.value_or("");
}

void require_known_keys(const GgufModel& model, const ModelSpec& spec) {
  if (spec.unknown_rope_scaling) {
    throw Unavailable("our engine does not have the RoPE scaling '{}'. Use --backend llama-bench.",
                      *spec.unknown_rope_scaling);
  }
  if (const std::string key = unapplied_key(model, spec); !key.empty()) {
    throw Unavailable(
        "our engine does not apply this {} model's value of {}. Use --backend llama-bench.",
        spec.shape.architecture, key);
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

bool is_irrelevant_tensor(const ModelSpec& spec, std::string_view name) {
  // These serve engines that quantize activations to FP4 or FP8.
  if (name.ends_with(".input_scale")) return true;
  const std::vector<std::string_view> parts = split(name, '.');
  if (parts.size() < 3 || parts[0] != "blk") return false;
  const int64_t layer = parse_integer(parts[1]).value_or(-1);
  if (layer < 0) return false;
  if (layer >= spec.layer_count()) return layer < spec.shape.layers;  // It is in a draft layer.
  // Some files keep the key and value weights of the layers that share a cache.
  const auto* attention = std::get_if<AttentionSpec>(&spec.layers[layer].mixer);
  const std::optional<TensorRole> role = role_of_stem(parts[2]);
  return attention != nullptr && attention->cache_layer &&
         (role == TensorRole::kKey || role == TensorRole::kValue || role == TensorRole::kKeyNorm);
}

void require_engine_tensors(const GgufModel& model) {
  require_known_tensors(model, read_spec_of_engine_family(model));
}

void require_engine_support(const GgufModel& model, EngineDevice device) {
  const ModelSpec spec = read_spec_of_engine_family(model);
  require_known_tensors(model, spec);
  require_known_keys(model, spec);
  if (device != EngineDevice::kCuda) return;
  for (const LayerSpec& layer : spec.layers) {
    const auto* attention = std::get_if<AttentionSpec>(&layer.mixer);
    if (attention == nullptr || attention->dimensions.key_size <= kMaxCudaHeadSize) continue;
    throw Unavailable("the cuda runtime has heads of up to {}, not {}. Use --backend llama-bench.",
                      kMaxCudaHeadSize, attention->dimensions.key_size);
  }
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
  require_known_keys(model, spec);
  return spec;
}

}  // namespace dyno
