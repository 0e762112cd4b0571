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
// A smaller vocabulary would hold little but its control tokens and bytes.
constexpr int kMinVocabulary = 512;

const ModelShape& find_shape(std::string_view name) {
  std::vector<std::string> names;
  for (const ModelShape& shape : known_shapes()) {
    if (equal_ignoring_case(shape.name, name)) return shape;
    names.push_back(shape.name);
  }
  throw UsageError("there is no shape called '{}'. Use one of: {}.", name, join(names, ", "));
}

// Reads a part of a name such as "layers=8".
int read_count(std::string_view part, int least, int most, const ModelShape& shape) {
  const int64_t count = parse_scaled_count(part.substr(part.find('=') + 1)).value_or(0);
  if (count < least || count > most) {
    throw UsageError("'{}' needs a whole number from {} to {} for {}.", part, least, most,
                     shape.name);
  }
  return static_cast<int>(count);
}

HeaderKeys usual_keys(const ModelShape& shape) {
  HeaderKeys keys{
      {"context_length", 131072},
      {"vocab_size", shape.vocabulary},
      {"block_count", shape.layers},
      {"embedding_length", shape.hidden},
      {"feed_forward_length", shape.experts > 0 ? shape.expert_feed_forward : shape.feed_forward},
      {"attention.head_count", shape.heads},
      {"attention.head_count_kv", shape.kv_heads},
      {"attention.key_length", shape.head_size},
      {"attention.value_length", shape.head_size},
      {"rope.dimension_count", shape.head_size},
      {"attention.layer_norm_rms_epsilon", 1e-5F},
      {"rope.freq_base", 500000.0F}};
  if (shape.experts > 0) {
    keys.push_back({"expert_count", shape.experts});
    keys.push_back({"expert_used_count", shape.active_experts});
    keys.push_back({"expert_feed_forward_length", shape.expert_feed_forward});
  }
  if (shape.sliding_window > 0) keys.push_back({"attention.sliding_window", shape.sliding_window});
  return keys;
}

void merge_keys(const HeaderKeys& changes, HeaderKeys& keys) {
  for (const HeaderKey& change : changes) {
    const auto same = std::find_if(keys.begin(), keys.end(),
                                   [&](const HeaderKey& key) { return key.name == change.name; });
    if (same == keys.end()) {
      keys.push_back(change);
    } else {
      *same = change;
    }
  }
}

void describe_dimensions(const SyntheticModel& model, GgufWriter& writer) {
  HeaderKeys keys = usual_keys(model.shape);
  const SyntheticRecipe& recipe = family_of(model.shape.architecture).synthetic;
  if (recipe.keys != nullptr) merge_keys(recipe.keys(model.shape), keys);
  merge_keys(model.keys, keys);
  for (const auto& [suffix, value] : keys) {
    const std::string name = fmt::format("{}.{}", model.shape.architecture, suffix);
    if (const auto* integer = std::get_if<int>(&value)) {
      writer.set_integer(name, *integer);
    } else if (const auto* number = std::get_if<float>(&value)) {
      writer.set_float(name, *number);
    } else if (const auto* flag = std::get_if<bool>(&value)) {
      writer.set_integer(name, *flag ? 1 : 0, ValueType::kBool);
    } else {
      writer.set_integers(name, std::get<std::vector<int32_t>>(value));
    }
  }
}

// Random floats are spread evenly around a centre.
struct FloatRange {
  float centre = 0;
  float spread = 0.25F;
};

// Returns a range in which a tensor that is no matrix acts much as a trained one does.
FloatRange range_of(const ModelSpec& spec, const TensorSpec& tensor) {
  const float inverse_root = 1 / std::sqrt(static_cast<float>(tensor.shape[0]));
  switch (tensor.role) {
    case TensorRole::kSinks:
    case TensorRole::kSelectionBias:
      return {};
    case TensorRole::kConvolution:
    case TensorRole::kSharedExpertRouter:
      return {0, std::sqrt(3.0F) * inverse_root};
    // With these two, a recurrent state fades over a few tokens in some heads, and hundreds in
    // others.
    case TensorRole::kDecayRate:
      return {-1};
    case TensorRole::kDecayBias:
      return {-4, 2};
    case TensorRole::kOwnFloats:
      return tensor.shape.size() > 1 ? FloatRange{0, std::sqrt(3.0F) * inverse_root}
                                     : FloatRange{1};
    case TensorRole::kKeyNorm:
      // Where attention does not scale its scores, this norm does.
      if (spec.coverage == SpecCoverage::kForwardPass &&
          std::get<AttentionSpec>(spec.layers[tensor.layer].mixer).scale == 1) {
        return {inverse_root, inverse_root / 4};
      }
      return {1};
    default:
      return {1};
  }
}

// Adds tensors of random weights to a file. Each takes the next seed of one fixed sequence.
class RandomTensors {
 public:
  RandomTensors(const SyntheticModel& model, const ModelSpec& spec, GgufWriter& writer)
      : model_(model), spec_(spec), writer_(writer) {}

  void add(const TensorSpec& tensor) {
    if (tensor.is_matrix()) {
      add_matrix(tensor);
    } else if (tensor.role == TensorRole::kRopeFactors) {
      add_rope_factors(tensor);
    } else {
      add_floats(tensor.name(), tensor.shape, range_of(spec_, tensor));
    }
    if (tensor.has_bias) {
      add_floats(bias_name(tensor.role, tensor.layer),
                 {tensor.shape.begin() + 1, tensor.shape.end()}, {});
    }
  }

 private:
  void add_matrix(const TensorSpec& tensor) {
    const TensorType type = choose_type(*model_.mix, model_.shape, tensor);
    // This deviation keeps activations near one, clear of overflow and of slow denormals.
    const float deviation = 1 / std::sqrt(static_cast<float>(tensor.shape[0]));
    writer_.add_tensor(tensor.name(), type, tensor.shape,
                       [=, random = Random(seeds_.next())](int64_t count, uint8_t* stored) mutable {
                         fill_random_weights(type, count, deviation, random, stored);
                       });
  }

  // As in Gemma 4, a quarter of the pairs rotate, and a huge factor stops the others.
  void add_rope_factors(const TensorSpec& tensor) {
    writer_.add_tensor(tensor.name(), TensorType::kF32, tensor.shape,
                       [](int64_t pairs, uint8_t* stored) {
                         std::vector<float> factors(static_cast<size_t>(pairs), 1e30F);
                         std::fill_n(factors.begin(), pairs / 4, 1.0F);
                         std::memcpy(stored, factors.data(), factors.size() * sizeof(float));
                       });
  }

  void add_floats(const std::string& name, const std::vector<int64_t>& shape, FloatRange range) {
    writer_.add_tensor(
        name, TensorType::kF32, shape,
        [random = Random(seeds_.next()), range](int64_t count, uint8_t* stored) mutable {
          for (int64_t index = 0; index < count; ++index) {
            const float value = range.centre + range.spread * random.symmetric();
            std::memcpy(stored + index * sizeof value, &value, sizeof value);
          }
        });
  }

  const SyntheticModel& model_;
  const ModelSpec& spec_;
  GgufWriter& writer_;
  Random seeds_{1};
};

}  // namespace

std::string SyntheticModel::name() const {
  return fmt::format("{}{}:{}{}{}", kSyntheticPrefix, shape.name, mix->name,
                     layers_changed ? fmt::format(":layers={}", shape.layers) : "",
                     vocabulary_changed ? fmt::format(":vocabulary={}", shape.vocabulary) : "");
}

SyntheticModel parse_synthetic(std::string_view text) {
  if (to_lower(text).starts_with(kSyntheticPrefix)) text.remove_prefix(kSyntheticPrefix.size());
  const std::vector<std::string_view> parts = split(text, ':');
  SyntheticModel model{.shape = find_shape(trim(parts[0]))};
  const Family& family = family_of(model.shape.architecture);
  const ModelShape usual = model.shape;
  // llama.cpp aborts on a model in which no layer attends to the whole cache.
  const int min_layers = std::max(family.synthetic.min_layers, family.windows.period);
  for (size_t index = 1; index < parts.size(); ++index) {
    const std::string_view part = trim(parts[index]);
    if (to_lower(part).starts_with("layers=")) {
      model.shape.layers = read_count(part, min_layers, kLayerLimit, usual);
    } else if (to_lower(part).starts_with("vocabulary=")) {
      model.shape.vocabulary = read_count(part, kMinVocabulary, usual.vocabulary, usual);
    } else if (model.mix == nullptr) {
      model.mix = &find_mix(part);
    } else {
      throw UsageError(
          "'{}' is one part too many. The form is SHAPE[:QUANT][:layers=N][:vocabulary=N].", part);
    }
  }
  if (model.mix == nullptr) model.mix = &find_mix(family.synthetic.default_mix);
  model.layers_changed = model.shape.layers != usual.layers;
  model.vocabulary_changed = model.shape.vocabulary != usual.vocabulary;
  return model;
}

GgufWriter describe_synthetic_header(const SyntheticModel& model) {
  GgufWriter writer;
  writer.set_text("general.architecture", model.shape.architecture);
  writer.set_text("general.name", model.name());
  writer.set_text("general.description", "Random weights, for measuring speed only.");
  writer.set_integer("general.file_type", model.mix->file_type);
  writer.set_integer("general.quantization_version", 2);
  describe_dimensions(model, writer);
  return writer;
}

GgufWriter describe_synthetic(const SyntheticModel& model, bool with_vocabulary) {
  GgufWriter writer = describe_synthetic_header(model);
  // The tensors follow from the header, read in the same way as that of a real model.
  const ModelSpec spec = read_spec_without_tensors(GgufModel(writer, model.name()), model.shape);
  if (with_vocabulary) {
    add_synthetic_vocabulary(model.shape.vocabulary, writer);
  } else {
    writer.set_text("tokenizer.ggml.model", "no_vocab");
  }
  RandomTensors tensors(model, spec, writer);
  for (const TensorSpec& tensor : tensors_of_model(spec)) tensors.add(tensor);
  return writer;
}

}  // namespace dyno
