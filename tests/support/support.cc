#include "support/support.h"

#include <unistd.h>

#include <cmath>
#include <cstring>

#include "compute/engine/cpu/cpu_device.h"
#include "model/arch/tensor_list.h"
#include "model/synthetic/random_weights.h"

namespace dyno::test {

TemporaryFolder::TemporaryFolder() {
  std::string name = (std::filesystem::temp_directory_path() / "llm-dyno-test-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) throw Error("cannot make {}", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path TemporaryFolder::write(const Path& name, std::string_view content) const {
  write_file_atomically(path_ / name, content);
  return path_ / name;
}

Bytes::Bytes(int64_t size, uint8_t fill)
    : data_(static_cast<uint8_t*>(::operator new (static_cast<size_t>(size), std::align_val_t{64})),
            [](uint8_t* memory) { ::operator delete (memory, std::align_val_t{64}); }) {
  std::memset(data(), fill, static_cast<size_t>(size));
}

std::vector<float> random_floats(int64_t count, Random& random, float bound) {
  std::vector<float> values(static_cast<size_t>(count));
  for (float& value : values) value = bound * random.symmetric();
  return values;
}

std::vector<int> random_tokens(int count, int vocabulary) {
  Random random(7);
  std::vector<int> tokens(static_cast<size_t>(count));
  for (int& token : tokens) token = static_cast<int>(random.below(vocabulary));
  return tokens;
}

double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size() || expected.empty()) return HUGE_VAL;
  double difference = 0;
  double size = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    const double gap = double{actual[index]} - expected[index];
    difference += gap * gap;
    size += double{expected[index]} * expected[index];
  }
  if (std::isnan(difference)) return HUGE_VAL;
  return difference == 0 ? 0 : std::sqrt(difference / size);
}

SyntheticModel tiny_model(const std::string& architecture, std::string_view mix) {
  ModelShape shape{"tiny", architecture, 2, 256, 288, 4, 2, 64, 301, architecture == "qwen2"};
  if (architecture.starts_with("qwen3")) shape.heads = 6;  // Together they exceed the hidden size.
  if (architecture == "gemma3") shape.layers = 6;          // Only the sixth layer has no window.
  if (architecture == "gemma3" || architecture == "gpt-oss") shape.sliding_window = 9;
  if (architecture == "qwen3moe" || architecture == "qwen35moe" || architecture == "gpt-oss") {
    shape.feed_forward = 0;
    shape.experts = 6;
    shape.active_experts = 2;
    shape.expert_feed_forward = 96;
  }
  SyntheticModel model{shape, &find_mix(mix)};
  if (architecture.starts_with("qwen35")) {
    model.shape.layers = 4;  // Only the fourth layer has attention.
    model.keys = {{"ssm.state_size", 32},
                  {"ssm.group_count", 2},
                  {"ssm.time_step_rank", 6},
                  {"ssm.inner_size", 6 * 32}};
  }
  if (architecture == "gemma4") {
    model.shape.sliding_window = 9;
    // The second layer has no window, and uses its keys as values.
    model.keys = {{"attention.sliding_window_pattern", std::vector{1, 0}},
                  {"attention.head_count_kv", std::vector{2, 1}},
                  {"final_logit_softcapping", 3.0F}};
  }
  return model;
}

std::vector<SyntheticModel> tiny_hybrid_models(std::string_view mix) {
  const auto named = [&](const std::string& architecture, const std::string& variant) {
    SyntheticModel model = tiny_model(architecture, mix);
    model.shape.name = architecture + variant;
    return model;
  };
  SyntheticModel experts = named("gemma4", " with experts");
  experts.shape.experts = 6;
  experts.shape.active_experts = 2;
  experts.shape.expert_feed_forward = 96;
  SyntheticModel edge = named("gemma4", " E");
  edge.shape.layers = 4;
  edge.shape.tied_embeddings = true;
  edge.keys = {{"attention.sliding_window_pattern", std::vector{1, 0, 1, 0}},
               {"attention.shared_kv_layers", 2},
               {"feed_forward_length", std::vector{96, 96, 192, 192}},
               {"embedding_length_per_layer_input", 32}};
  return {named("qwen35", ""), named("qwen35moe", ""), named("gemma4", ""), experts, edge};
}

void add_floats(GgufWriter& writer, std::string_view name, const std::vector<int64_t>& shape,
                std::vector<float> values) {
  writer.add_tensor(
      name, TensorType::kF32, shape,
      [values = std::move(values), next = int64_t{0}](int64_t count, uint8_t* stored) mutable {
        std::memcpy(stored, &values[next], count * sizeof(float));
        next += count;
      });
}

GgufWriter fused_copy(const SyntheticModel& model, const GgufModel& source,
                      const std::vector<TensorRole>& roles) {
  ModelSpec spec = read_spec(source);
  for (LayerSpec& layer : spec.layers) layer.fused_roles = roles;
  GgufWriter writer = describe_synthetic_header(model);
  for (const TensorSpec& tensor : tensors_of_model(spec)) {
    std::vector<float> values;
    if (tensor.parts.empty()) values = read_floats(source.require(tensor.name()));
    const int64_t experts = tensor.shape.size() > 2 ? tensor.shape[2] : 1;
    for (int64_t expert = 0; expert < experts; ++expert) {
      for (const FusedPart& part : tensor.parts) {
        const std::vector<float> all =
            read_floats(source.require(weight_name(part.role, tensor.layer)));
        const int64_t count = part.rows * tensor.shape[0];
        values.insert(values.end(), &all[expert * count], &all[expert * count] + count);
      }
    }
    add_floats(writer, tensor.name(), tensor.shape, values);
  }
  return writer;
}

GgufWriter describe_adapter(const GgufModel& model, int rank) {
  GgufWriter writer;
  writer.set_text("general.architecture", model.metadata().text("general.architecture").value());
  writer.set_text("general.type", "adapter");
  writer.set_text("adapter.type", "lora");
  writer.set_float("adapter.lora.alpha", 0.5F * static_cast<float>(rank));
  Random seeds(5);
  for (const Tensor& tensor : model.tensors()) {
    if (tensor.shape[1] == 1 || tensor.name.ends_with("conv1d.weight") ||
        tensor.name.starts_with("per_layer_")) {
      continue;
    }
    const auto add = [&](const char* half, int64_t columns, int64_t rows) {
      const float deviation = 0.8F / std::sqrt(static_cast<float>(columns));
      writer.add_tensor(fmt::format("{}.lora_{}", tensor.name, half), TensorType::kF32,
                        {columns, rows, tensor.shape[2]},
                        [=, random = Random(seeds.next())](int64_t count, uint8_t* stored) mutable {
                          fill_random_weights(TensorType::kF32, count, deviation, random, stored);
                        });
    };
    const bool is_embedding = tensor.name == "token_embd.weight";
    add("a", is_embedding ? rank : tensor.shape[0], is_embedding ? tensor.shape[1] : rank);
    add("b", rank, tensor.shape[is_embedding ? 0 : 1]);
  }
  return writer;
}

std::vector<float> all_logits(const Path& model, const KernelSet& kernels,
                              std::span<const int> tokens, const ForwardSettings& settings) {
  const GgufModel file(model);
  const auto device = make_cpu_device(kernels, settings.threads, {});
  const int count = static_cast<int>(tokens.size());
  std::optional<LoraAdapter> adapter;
  if (!settings.adapter.empty()) adapter.emplace(settings.adapter, file);
  Transformer transformer(
      file, *device,
      {{count, settings.cache_type}, settings.batch_tokens, adapter ? &*adapter : nullptr});
  const std::span<const float> logits = transformer.forward(tokens, count);
  return {logits.begin(), logits.end()};
}

}  // namespace dyno::test
