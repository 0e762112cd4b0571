#include "compute/engine/weight_loader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "model/arch/engine_support.h"

namespace dyno {
namespace {

const FusedPart* find_part(const TensorSpec& tensor, TensorRole role) {
  const auto found = std::find_if(tensor.parts.begin(), tensor.parts.end(),
                                  [&](const FusedPart& part) { return part.role == role; });
  return found == tensor.parts.end() ? nullptr : &*found;
}

Tensor slice_of(const Tensor& whole, const FusedPart& part) {
  const int64_t row_bytes = stored_bytes(whole.type, whole.shape[0]);
  Tensor slice = whole;
  slice.offset += part.first_row * row_bytes;
  slice.shape[1] = part.rows;
  slice.bytes = row_bytes * part.rows * whole.shape[2];
  slice.expert_stride = row_bytes * whole.shape[1];
  return slice;
}

// `values` holds the same number of floats for each row of each expert of `whole`.
std::vector<float> slice_of(const std::vector<float>& values, const Tensor& whole,
                            const FusedPart& part) {
  const int64_t row_floats = std::ssize(values) / (whole.shape[1] * whole.shape[2]);
  std::vector<float> kept;
  for (int64_t expert = 0; expert < whole.shape[2]; ++expert) {
    const auto first = values.begin() + (expert * whole.shape[1] + part.first_row) * row_floats;
    kept.insert(kept.end(), first, first + part.rows * row_floats);
  }
  return kept;
}

void scale_by_expert(std::span<const float> scales, std::vector<float>& values) {
  for (size_t index = 0; index < values.size(); ++index) {
    values[index] *= scales[index / (values.size() / scales.size())];
  }
}

}  // namespace

WeightLoader::WeightLoader(const GgufModel& model, const LoraAdapter* adapter,
                           const ModelSpec& spec, LayoutChooser choose_layout, Device& device)
    : model_(model),
      adapter_(adapter),
      spec_(spec),
      choose_layout_(std::move(choose_layout)),
      device_(device) {
  select_layer(kNoLayer);
}

const TensorSpec* WeightLoader::find(TensorRole role) const {
  const auto found =
      std::find_if(expected_.begin(), expected_.end(), [&](const TensorSpec& tensor) {
        return tensor.role == role || find_part(tensor, role) != nullptr;
      });
  return found == expected_.end() ? nullptr : &*found;
}

const Tensor& WeightLoader::require(std::string_view name, const std::vector<int64_t>& shape) {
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

std::vector<float> WeightLoader::read_optional(std::string_view name,
                                               const std::vector<int64_t>& shape) {
  return model_.find(name) == nullptr ? std::vector<float>{} : read_floats(require(name, shape));
}

std::vector<float> WeightLoader::read(TensorRole role) {
  if (find(role) == nullptr) return {};
  const Tensor& tensor = table(role);
  require_no_update(tensor);
  return read_floats(tensor);
}

const float* WeightLoader::upload(std::span<const float> values) {
  if (values.empty()) return nullptr;
  float* target = device_.allocate(std::ssize(values));
  device_.write(values, target);
  return target;
}

Norm WeightLoader::norm_with(std::span<const float> weights) {
  return weights.empty() ? Norm{} : Norm{upload(weights), spec_.norm_epsilon};
}

Linear WeightLoader::linear(TensorRole role) {
  const TensorSpec* expected = find(role);
  if (expected == nullptr) return {};
  const Tensor& whole = require(expected->name(), expected->shape);
  Tensor tensor = whole;
  // An update of the embedding is trained on its lookups, and leaves a tied head as it is.
  std::optional<LowRankUpdate> update =
      role == TensorRole::kEmbedding ? std::nullopt : update_of(whole);
  std::vector<float> bias =
      read_optional(bias_name(expected->role, expected->layer), {whole.shape[1], whole.shape[2]});
  if (const FusedPart* part = find_part(*expected, role)) {
    tensor = slice_of(whole, *part);
    bias = slice_of(bias, whole, *part);
    if (update) update->lora_b = slice_of(update->lora_b, whole, *part);
  }
  const std::vector<float> scales =
      expected->may_be_scaled()
          ? read_optional(scale_name(expected->role, expected->layer), {whole.shape[2]})
          : std::vector<float>{};
  if (update && role == TensorRole::kExpertDown && find(TensorRole::kExpertDownScale) != nullptr) {
    // Gemma 4's factors weight an expert's whole output, update included. In NVFP4 and F8 files
    // they cannot be told from the factors that belong to the weights alone.
    if (whole.type == TensorType::kNVFP4 || whole.type == TensorType::kF8_E4M3) {
      require_no_update(whole);
    }
    scale_by_expert(scales, update->lora_b);
  }
  const WeightLayout layout = choose_layout_ ? choose_layout_(whole) : WeightLayout::kRepacked;
  return {device_.upload(tensor, update ? &*update : nullptr, layout), upload(bias),
          upload(scales)};
}

const Tensor& WeightLoader::table(TensorRole role) {
  const TensorSpec* expected = find(role);
  if (expected == nullptr) throw Error("the model has no tensor {}", stem_of(role));
  return require(expected->name(), expected->shape);
}

std::optional<LowRankUpdate> WeightLoader::update_of(const Tensor& tensor) const {
  return adapter_ == nullptr ? std::nullopt : adapter_->read_update(tensor.name);
}

void WeightLoader::require_no_update(const Tensor& tensor) const {
  if (!update_of(tensor)) return;
  throw Unavailable(
      "our engine cannot apply LoRA to {}. Merge the adapter into the model, and run that.",
      tensor.name);
}

std::vector<float> WeightLoader::rope_factors() {
  const std::string name = weight_name(TensorRole::kRopeFactors);
  const Tensor* factors = spec_.has_rope_factors ? &model_.require(name) : model_.find(name);
  return factors == nullptr ? std::vector<float>{}
                            : read_floats(require(name, {factors->shape[0]}));
}

void WeightLoader::require_all_used() const {
  for (const Tensor& tensor : model_.tensors()) {
    if (used_.contains(&tensor) || is_irrelevant_tensor(spec_, tensor.name)) continue;
    throw Unavailable(
        "this {} model has a tensor that our engine does not know: {}. Use --backend "
        "llama-bench for it.",
        spec_.shape.architecture, tensor.name);
  }
}

}  // namespace dyno
