#include "model/arch/attention_layout.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "model/arch/model_shape.h"

namespace dyno {
namespace {

// llama.cpp rounds a cache up to this many positions, and keeps one batch beside a window.
constexpr int64_t kCachePadding = 256;
constexpr int64_t kCacheBatchTokens = 512;

// Headers seldom say which layers have the window: llama.cpp has that in its code.
struct WindowRule {
  std::string_view architecture;
  int period;
  int usual_window = 0;
  bool starts_full = false;  // Else the last layer of a period is the full one.
};
// clang-format off
constexpr WindowRule kWindowRules[] = {
    {"llama", 1}, {"qwen2", 1}, {"qwen2moe", 1}, {"qwen3", 1}, {"qwen3moe", 1}, {"olmoe", 1},
    {"granite", 1}, {"granitemoe", 1}, {"phi3", 1},
    {"gemma2", 2, 4096}, {"gemma3", 6}, {"gemma3n", 5}, {"gpt-oss", 2}, {"gptoss", 2},
    {"cohere2", 4}, {"olmo2", 4}, {"exaone4", 4}, {"exaone-moe", 4, 128}, {"afmoe", 4},
    {"plamo3", 8}, {"llama4", 4, 8192}, {"smallthinker", 4, 0, true}};
// clang-format on

const WindowRule* find_window_rule(std::string_view architecture) {
  for (const WindowRule& rule : kWindowRules) {
    if (rule.architecture == architecture) return &rule;
  }
  return nullptr;
}

class LayoutReader {
 public:
  explicit LayoutReader(const GgufModel& model)
      : model_(model), shape_(read_shape(model)), rule_(find_window_rule(shape_.architecture)) {}

  std::vector<LayerAttention> read() {
    // No model has more layers than tensors, whatever a damaged header says.
    const int count = static_cast<int>(std::clamp<int64_t>(
        shape_.layers - figure("nextn_predict_layers"), 0, std::ssize(model_.tensors())));
    std::vector<LayerAttention> layers(static_cast<size_t>(count));
    for (layer_ = 0; layer_ < count; ++layer_) {
      LayerAttention& layer = layers[layer_];
      layer.heads = figure("attention.head_count");
      layer.kv_heads = figure("attention.head_count_kv", layer.heads);
      if (is_recurrent(layer)) layer = {.state_bytes = state_bytes()};
      if (layer.heads == 0 || layer.kv_heads == 0) {
        layer.heads = layer.kv_heads = 0;
        continue;
      }
      read_window(layer);
      read_sizes(layer);
      layer.has_own_cache = layer_ < count - figure("attention.shared_kv_layers");
      if (has("ssm_in.weight")) layer.state_bytes = state_bytes();  // Both side by side.
    }
    return layers;
  }

 private:
  const std::vector<double>& values(const std::string& suffix) {
    const auto [entry, is_new] = decoded_.try_emplace(suffix);
    if (is_new) entry->second = model_.metadata().numbers(shape_.architecture + "." + suffix);
    return entry->second;
  }

  // Any of them may be given once, or for each layer.
  int figure(const std::string& suffix, int fallback = 0) {
    const std::vector<double>& all = values(suffix);
    if (all.empty()) return fallback;
    return checked_dimension(all[layer_ % all.size()], suffix, model_);
  }

  bool has(std::string_view tensor) const {
    return model_.find(fmt::format("blk.{}.{}", layer_, tensor)) != nullptr;
  }

  bool is_recurrent(const LayerAttention& layer) {
    if (const int interval = figure("full_attention_interval"); interval > 0) {
      return (layer_ + 1) % interval != 0;
    }
    const bool has_state =
        has("ssm_conv1d.weight") || has("shortconv.conv.weight") || figure("wkv.head_size") > 0;
    return has_state && (layer.kv_heads == 0 || !has("attn_output.weight"));
  }

  int64_t state_bytes() {
    const double hidden = shape_.hidden;
    double floats = 0;
    if (const int head = figure("wkv.head_size"); head > 0) {
      floats = hidden * (head + figure("token_shift_count", 2));
    } else if (const int taps = figure("shortconv.l_cache"); taps > 0) {
      floats = hidden * (taps - 1);
    } else {
      const double inner = figure("ssm.inner_size");
      const double state = figure("ssm.state_size");
      const double mixed = inner + 2 * state * figure("ssm.group_count");
      floats = inner * state + mixed * std::max(0, figure("ssm.conv_kernel") - 1);
    }
    return static_cast<int64_t>(std::min(4 * floats, 0x1p40));
  }

  void read_window(LayerAttention& layer) {
    const std::vector<double>& pattern = values("attention.sliding_window_pattern");
    const int window =
        figure("attention.sliding_window", rule_ == nullptr ? 0 : rule_->usual_window);
    const int usual_period = rule_ == nullptr ? 0 : rule_->period;
    const int own = figure("attention.sliding_window_pattern", usual_period);
    bool slides = own != 0;
    if (pattern.size() <= 1 && own > 0) {
      slides = (layer_ + (rule_ != nullptr && rule_->starts_full ? 0 : 1)) % own != 0;
    }
    layer.is_window_known = rule_ != nullptr || !pattern.empty() || window == 0;
    layer.window = slides || !layer.is_window_known ? window : 0;
  }

  void read_sizes(LayerAttention& layer) {
    layer.key_size = shape_.head_size;
    layer.value_size = figure("attention.value_length", shape_.head_size);
    if (layer.window > 0) {
      layer.key_size = figure("attention.key_length_swa", layer.key_size);
      layer.value_size = figure("attention.value_length_swa", layer.value_size);
    }
    // Older conversions of the same models lack this key, and keep every head.
    layer.is_latent = figure("attention.key_length_mla") > 0;
  }

  const GgufModel& model_;
  ModelShape shape_;
  const WindowRule* rule_;
  std::map<std::string, std::vector<double>> decoded_;
  int layer_ = 0;
};

}  // namespace

double LayerAttention::position_bytes(TensorType cache_type) const {
  const double value_bytes = static_cast<double>(stored_bytes(cache_type, 32)) / 32;
  return value_bytes * kv_heads * (key_size + (is_latent ? 0 : value_size));
}

int64_t LayerAttention::cache_bytes(TensorType cache_type, int64_t context) const {
  const int64_t kept =
      window > 0 && is_window_known ? std::min(context, window + kCacheBatchTokens) : context;
  const double bytes =
      position_bytes(cache_type) * static_cast<double>(round_up(kept, kCachePadding));
  // Small enough that a million layers' can be added up.
  return state_bytes + (has_own_cache ? static_cast<int64_t>(std::min(bytes, 0x1p42)) : 0);
}

int full_attention_period(std::string_view architecture) {
  const WindowRule* rule = find_window_rule(architecture);
  return rule == nullptr ? 0 : rule->period;
}

std::vector<LayerAttention> read_attention_layout(const GgufModel& model) {
  return LayoutReader(model).read();
}

}  // namespace dyno
