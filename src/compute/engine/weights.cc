#include "compute/engine/weights.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/error.h"
#include "model/arch/tensor_list.h"

namespace dyno {
namespace {

class Uploader {
 public:
  Uploader(const GgufModel& model, const LoraAdapter* adapter, const ModelSpec& spec,
           const LayoutChooser& choose_layout, Device& device)
      : model_(model),
        adapter_(adapter),
        spec_(spec),
        choose_layout_(choose_layout),
        device_(device) {}

  Weights upload() {
    Weights weights;
    select_layer(kNoLayer);
    const TensorSpec& embedding = *find(kEmbedding);
    weights.embedding = &require(embedding.name(), embedding.shape);
    if (adapter_ != nullptr) weights.embedding_update = adapter_->read_update(embedding.name());
    if (const Tensor* factors = model_.find(weight_name(kRopeFactors))) {
      weights.rope_factors = read_floats(require(factors->name, {factors->shape[0]}));
    }
    for (int layer = 0; layer < spec_.layer_count(); ++layer) {
      select_layer(layer);
      weights.layers.push_back({attention(spec_.layers[layer]), ffn(spec_.layers[layer])});
    }
    select_layer(kNoLayer);
    weights.output_norm = norm(kOutputNorm);
    weights.head = linear(spec_.head());
    require_all_used();
    return weights;
  }

 private:
  using enum TensorRole;

  void select_layer(int layer) { expected_ = tensors_of_layer(spec_, layer); }

  // Returns null if the selected layer has no tensor in this role.
  const TensorSpec* find(TensorRole role) const {
    const auto found = std::find_if(expected_.begin(), expected_.end(),
                                    [&](const TensorSpec& tensor) { return tensor.role == role; });
    return found == expected_.end() ? nullptr : &*found;
  }

  const Tensor& require(std::string_view name, const std::vector<int64_t>& shape) {
    const Tensor& tensor = model_.require(name);
    std::array<int64_t, 4> expected{1, 1, 1, 1};
    std::copy(shape.begin(), shape.end(), expected.begin());
    if (tensor.shape != expected) {
      throw Error(
          "{} is damaged: {} is {} x {} x {} and should be {} x {} x {}. Download or convert "
          "it again.",
          model_.path().string(), name, tensor.shape[0], tensor.shape[1], tensor.shape[2],
          expected[0], expected[1], expected[2]);
    }
    used_.insert(&tensor);
    return tensor;
  }

  void require_all_used() const {
    for (const Tensor& tensor : model_.tensors()) {
      if (used_.contains(&tensor)) continue;
      throw Unavailable(
          "this {} model has a tensor that our engine does not know: {}. Use --backend "
          "llama-bench for it.",
          spec_.shape.architecture, tensor.name);
    }
  }

  const float* upload_floats(std::string_view name, const std::vector<int64_t>& shape) {
    const std::vector<float> values = read_floats(require(name, shape));
    float* target = device_.allocate(std::ssize(values));
    device_.write(values, target);
    return target;
  }

  // Each of these three returns an empty value for a role that the layer lacks.
  const float* floats(TensorRole role) {
    const TensorSpec* expected = find(role);
    return expected == nullptr ? nullptr : upload_floats(expected->name(), expected->shape);
  }

  Norm norm(TensorRole role) {
    const float* weights = floats(role);
    return weights == nullptr ? Norm{} : Norm{weights, spec_.norm_epsilon};
  }

  Linear linear(TensorRole role) {
    const TensorSpec* expected = find(role);
    if (expected == nullptr) return {};
    const Tensor& tensor = require(expected->name(), expected->shape);
    // An update of the embedding is trained on its lookups, and leaves a tied head as it is.
    const bool may_adapt = adapter_ != nullptr && role != kEmbedding;
    const auto update = may_adapt ? adapter_->read_update(tensor.name) : std::nullopt;
    Linear result{
        device_.upload(tensor, update ? &*update : nullptr,
                       choose_layout_ ? choose_layout_(tensor) : WeightLayout::kRepacked)};
    if (const Tensor* bias = model_.find(bias_name(role, expected->layer))) {
      result.bias = upload_floats(bias->name, {tensor.shape[1], tensor.shape[2]});
    }
    return result;
  }

  AttentionWeights attention(const LayerSpec& layer) {
    return {.input_norm = norm(kAttentionNorm),
            .query = linear(kQuery),
            .key = linear(kKey),
            .value = linear(kValue),
            .output = linear(kAttentionOutput),
            .query_norm = norm(kQueryNorm),
            .key_norm = norm(kKeyNorm),
            .sinks = floats(kSinks),
            // Without post-norms, a tensor of this name may be the FFN's input norm.
            .post_norm = layer.norms.has_post_norms ? norm(kPostAttentionNorm) : Norm{}};
  }

  FfnWeights ffn(const LayerSpec& layer) {
    return {.input_norm = norm(layer.norms.ffn_input),
            .matrices = ffn_matrices(layer.ffn),
            .post_norm = norm(kPostFfnNorm)};
  }

  FeedForward ffn_matrices(const FfnSpec& ffn_spec) {
    if (const auto* experts = std::get_if<ExpertsFfnSpec>(&ffn_spec)) {
      return {.gate = linear(kExpertGate),
              .up = linear(kExpertUp),
              .down = linear(kExpertDown),
              .activation = experts->style.activation,
              .router = linear(kRouter),
              .active_experts = experts->active_experts};
    }
    return {.gate = linear(kGate),
            .up = linear(kUp),
            .down = linear(kDown),
            .activation = std::get<DenseFfnSpec>(ffn_spec).style.activation};
  }

  const GgufModel& model_;
  const LoraAdapter* adapter_;
  const ModelSpec& spec_;
  const LayoutChooser& choose_layout_;
  Device& device_;
  std::vector<TensorSpec> expected_;  // These are the tensors of the selected layer.
  std::unordered_set<const Tensor*> used_;
};

}  // namespace

Weights upload_weights(const GgufModel& model, const LoraAdapter* adapter, const ModelSpec& spec,
                       const LayoutChooser& choose_layout, Device& device) {
  return Uploader(model, adapter, spec, choose_layout, device).upload();
}

}  // namespace dyno
