#include "model/arch/model_shape.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "model/gguf/gguf_model.h"

namespace dyno {
namespace {

constexpr double kDimensionLimit = 1 << 24;

}  // namespace

int checked_dimension(double value, std::string_view what, const GgufModel& model) {
  if (value >= 0 && value <= kDimensionLimit) return static_cast<int>(value);
  throw Error("{} is damaged: its {} is {}. Download or convert it again.", model.path().string(),
              what, value);
}

ModelShape read_shape(const GgufModel& model) {
  const auto architecture = model.metadata().text("general.architecture");
  if (!architecture) {
    throw Error("{} is GGUF but not a model: it names no architecture.", model.path().string());
  }
  const auto dimension = [&](std::string_view suffix, int fallback = 0) {
    const std::string key = fmt::format("{}.{}", *architecture, suffix);
    const std::vector<double> values = model.metadata().numbers(key);
    if (values.empty()) return fallback;
    return checked_dimension(*std::max_element(values.begin(), values.end()), key, model);
  };
  ModelShape shape{.name = std::string(model.metadata().text("general.name").value_or("")),
                   .architecture = std::string(*architecture)};
  shape.layers = dimension("block_count");
  shape.hidden = dimension("embedding_length");
  shape.feed_forward = dimension("feed_forward_length");
  shape.heads = dimension("attention.head_count");
  shape.kv_heads = dimension("attention.head_count_kv", shape.heads);
  shape.head_size = dimension("attention.key_length", shape.hidden / std::max(shape.heads, 1));
  shape.experts = dimension("expert_count");
  if (shape.experts > 0) {
    shape.active_experts = dimension("expert_used_count");
    shape.expert_feed_forward = dimension("expert_feed_forward_length", shape.feed_forward);
  }
  shape.sliding_window = dimension("attention.sliding_window");
  const std::vector<double> contexts =
      model.metadata().numbers(shape.architecture + ".context_length");
  if (!contexts.empty() && contexts[0] > 0) {
    shape.trained_context = static_cast<int>(std::min(contexts[0], kDimensionLimit));
  }
  if (const Tensor* embedding = model.find("token_embd.weight")) {
    shape.vocabulary =
        checked_dimension(static_cast<double>(embedding->shape[1]), "vocabulary", model);
    shape.tied_embeddings = model.find("output.weight") == nullptr;
  }
  return shape;
}

std::span<const ModelShape> known_shapes() {
  // clang-format off
  static const ModelShape shapes[] = {
    // name, architecture, layers, hidden, feed forward, heads, KV heads, head size, vocabulary,
    // tied, experts, active experts, expert feed forward, sliding window
    {"SmolLM2-135M",         "llama",      30,  576,  1536,  9,  3,  64,  49152, true},
    {"Llama-3.2-1B",         "llama",      16, 2048,  8192, 32,  8,  64, 128256, true},
    {"Llama-2-7B",           "llama",      32, 4096, 11008, 32, 32, 128,  32000, false},
    {"Llama-3.1-8B",         "llama",      32, 4096, 14336, 32,  8, 128, 128256, false},
    {"Qwen2.5-0.5B",         "qwen2",      24,  896,  4864, 14,  2,  64, 151936, true},
    {"Qwen3-0.6B",           "qwen3",      28, 1024,  3072, 16,  8, 128, 151936, true},
    {"Qwen3-4B",             "qwen3",      36, 2560,  9728, 32,  8, 128, 151936, true},
    {"Qwen3-8B",             "qwen3",      36, 4096, 12288, 32,  8, 128, 151936, false},
    {"Qwen3-30B-A3B",        "qwen3moe",   48, 2048,     0, 32,  4, 128, 151936, false, 128, 8,  768},
    {"Gemma-3-1B",           "gemma3",     26, 1152,  6912,  4,  1, 256, 262144, true,    0, 0,    0,  512},
    {"Gemma-3-4B",           "gemma3",     34, 2560, 10240,  8,  4, 256, 262144, true,    0, 0,    0, 1024},
    {"gpt-oss-20b",          "gpt-oss",    24, 2880,     0, 64,  8,  64, 201088, false,  32, 4, 2880,  128},
    {"gpt-oss-120b",         "gpt-oss",    36, 2880,     0, 64,  8,  64, 201088, false, 128, 4, 2880,  128},
    {"OLMoE-1B-7B",          "olmoe",      16, 2048,     0, 16, 16, 128,  50304, false,  64, 8, 1024},
    {"granite-3.1-1b-a400m", "granitemoe", 24, 1024,     0, 16,  8,  64,  49155, true,   32, 8,  512},
  };
  // clang-format on
  return shapes;
}

}  // namespace dyno
