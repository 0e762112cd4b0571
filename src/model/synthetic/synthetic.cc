#include "model/synthetic/synthetic.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "model/arch/family.h"
#include "model/arch/tensor_list.h"
#include "model/synthetic/random_weights.h"
#include "model/synthetic/synthetic_vocabulary.h"

namespace dyno {
namespace {

// llama.cpp loads no model with more layers than this.
constexpr int kLayerLimit = 512;

const ModelShape& find_shape(std::string_view name) {
  std::vector<std::string> names;
  for (const ModelShape& shape : known_shapes()) {
    if (equal_ignoring_case(shape.name, name)) return shape;
    names.push_back(shape.name);
  }
  throw UsageError("there is no shape called '{}'. Use one of: {}.", name, join(names, ", "));
}

void describe_dimensions(const ModelShape& shape, GgufWriter& writer) {
  const auto key = [&](std::string_view suffix) {
    return fmt::format("{}.{}", shape.architecture, suffix);
  };
  writer.set_integer(key("context_length"), 131072);
  writer.set_integer(key("vocab_size"), shape.vocabulary);
  writer.set_integer(key("block_count"), shape.layers);
  writer.set_integer(key("embedding_length"), shape.hidden);
  writer.set_integer(key("feed_forward_length"),
                     shape.experts > 0 ? shape.expert_feed_forward : shape.feed_forward);
  writer.set_integer(key("attention.head_count"), shape.heads);
  writer.set_integer(key("attention.head_count_kv"), shape.kv_heads);
  writer.set_integer(key("attention.key_length"), shape.head_size);
  writer.set_integer(key("attention.value_length"), shape.head_size);
  writer.set_integer(key("rope.dimension_count"), shape.head_size);
  writer.set_float(key("attention.layer_norm_rms_epsilon"), 1e-5F);
  writer.set_float(key("rope.freq_base"), 500000);
  if (shape.experts > 0) {
    writer.set_integer(key("expert_count"), shape.experts);
    writer.set_integer(key("expert_used_count"), shape.active_experts);
    writer.set_integer(key("expert_feed_forward_length"), shape.expert_feed_forward);
  }
  if (shape.sliding_window > 0) {
    writer.set_integer(key("attention.sliding_window"), shape.sliding_window);
  }
  for (const auto& [suffix, value] : family_of(shape.architecture).synthetic.required_keys) {
    writer.set_float(key(suffix), value);
  }
}

// Adds tensors of random weights to a file. Each takes the next seed of one fixed sequence.
class RandomTensors {
 public:
  RandomTensors(const SyntheticModel& model, GgufWriter& writer) : model_(model), writer_(writer) {}

  void add(const TensorSpec& tensor) {
    if (!tensor.is_matrix()) {
      // A norm's weights multiply, whereas sinks are logits.
      return add_floats(tensor.name(), tensor.shape, tensor.role == TensorRole::kSinks ? 0 : 1);
    }
    const TensorType type = choose_type(*model_.mix, model_.shape, tensor);
    // This deviation keeps activations near one, clear of overflow and of slow denormals.
    const float deviation = 1 / std::sqrt(static_cast<float>(tensor.shape[0]));
    writer_.add_tensor(tensor.name(), type, tensor.shape,
                       [=, random = Random(seeds_.next())](int64_t count, uint8_t* stored) mutable {
                         fill_random_weights(type, count, deviation, random, stored);
                       });
    if (tensor.has_bias) {
      add_floats(bias_name(tensor.role, tensor.layer),
                 {tensor.shape.begin() + 1, tensor.shape.end()}, 0);
    }
  }

 private:
  void add_floats(const std::string& name, const std::vector<int64_t>& shape, float centre) {
    writer_.add_tensor(
        name, TensorType::kF32, shape,
        [random = Random(seeds_.next()), centre](int64_t count, uint8_t* stored) mutable {
          for (int64_t index = 0; index < count; ++index) {
            const float value = centre + 0.25F * random.symmetric();
            std::memcpy(stored + index * sizeof value, &value, sizeof value);
          }
        });
  }

  const SyntheticModel& model_;
  GgufWriter& writer_;
  Random seeds_{1};
};

}  // namespace

std::string SyntheticModel::name() const {
  return fmt::format("{}{}:{}{}", kSyntheticPrefix, shape.name, mix->name,
                     layers_changed ? fmt::format(":layers={}", shape.layers) : "");
}

SyntheticModel parse_synthetic(std::string_view text) {
  if (to_lower(text).starts_with(kSyntheticPrefix)) text.remove_prefix(kSyntheticPrefix.size());
  const std::vector<std::string_view> parts = split(text, ':');
  SyntheticModel model{.shape = find_shape(trim(parts[0]))};
  const Family& family = family_of(model.shape.architecture);
  const int usual_layers = model.shape.layers;
  for (size_t index = 1; index < parts.size(); ++index) {
    constexpr std::string_view kLayers = "layers=";
    const std::string_view part = trim(parts[index]);
    if (to_lower(part).starts_with(kLayers)) {
      const int64_t layers = parse_integer(part.substr(kLayers.size())).value_or(0);
      // llama.cpp aborts on a model in which no layer attends to the whole cache.
      const int min_layers = std::max(1, family.windows.period);
      if (layers < min_layers || layers > kLayerLimit) {
        throw UsageError("'{}' needs a whole number from {} to {} for {}.", part, min_layers,
                         kLayerLimit, model.shape.name);
      }
      model.shape.layers = static_cast<int>(layers);
    } else if (model.mix == nullptr) {
      model.mix = &find_mix(part);
    } else {
      throw UsageError("'{}' is one part too many. The form is SHAPE[:QUANT][:layers=N].", part);
    }
  }
  if (model.mix == nullptr) model.mix = &find_mix(family.synthetic.default_mix);
  model.layers_changed = model.shape.layers != usual_layers;
  return model;
}

GgufWriter describe_synthetic(const SyntheticModel& model, bool with_vocabulary) {
  GgufWriter writer;
  writer.set_text("general.architecture", model.shape.architecture);
  writer.set_text("general.name", model.name());
  writer.set_text("general.description", "Random weights, for measuring speed only.");
  writer.set_integer("general.file_type", model.mix->file_type);
  writer.set_integer("general.quantization_version", 2);
  describe_dimensions(model.shape, writer);
  // The tensors follow from the header, read in the same way as that of a real model.
  const ModelSpec spec = read_spec_without_tensors(GgufModel(writer, model.name()), model.shape);
  if (with_vocabulary) {
    add_synthetic_vocabulary(model.shape.vocabulary, writer);
  } else {
    writer.set_text("tokenizer.ggml.model", "no_vocab");
  }
  RandomTensors tensors(model, writer);
  for (const TensorSpec& tensor : tensors_of_model(spec)) tensors.add(tensor);
  return writer;
}

}  // namespace dyno
