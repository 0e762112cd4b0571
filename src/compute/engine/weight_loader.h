#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_set>
#include <vector>

#include "compute/engine/device.h"
#include "model/arch/model_spec.h"
#include "model/arch/tensor_list.h"

namespace dyno {

// Returns the layout for one matrix. An empty chooser repacks them all.
using LayoutChooser = std::function<WeightLayout(const Tensor&)>;

// Copies a model's tensors to a device by their roles, and checks each one's shape against the
// spec.
class WeightLoader {
 public:
  // `adapter` may be null.
  WeightLoader(const GgufModel& model, const LoraAdapter* adapter, const ModelSpec& spec,
               LayoutChooser choose_layout, Device& device);

  const ModelSpec& spec() const { return spec_; }
  Device& device() const { return device_; }

  // The calls below find their roles in this layer, which may be kNoLayer.
  void select_layer(int layer) { expected_ = tensors_of_layer(spec_, layer); }

  // Each of these returns an empty value for a role that the layer lacks.
  std::vector<float> read(TensorRole role);
  const float* floats(TensorRole role) { return upload(read(role)); }
  Norm norm(TensorRole role) { return norm_with(read(role)); }
  Linear linear(TensorRole role);

  const float* upload(std::span<const float> values);
  Norm norm_with(std::span<const float> weights);

  // Returns an embedding table, which stays in its file.
  const Tensor& table(TensorRole role);
  std::optional<LowRankUpdate> update_of(const Tensor& tensor) const;
  // Throws Unavailable if the adapter updates this tensor.
  void require_no_update(const Tensor& tensor) const;
  // Returns the tensor rope_freqs, or nothing if the model has none.
  std::vector<float> rope_factors();

  // Throws Unavailable if the model holds a tensor that matters, and that no call has asked for.
  void require_all_used() const;

 private:
  // Returns the tensor that has this role, or has a part in it, or else null.
  const TensorSpec* find(TensorRole role) const;
  const Tensor& require(std::string_view name, const std::vector<int64_t>& shape);
  std::vector<float> read_optional(std::string_view name, const std::vector<int64_t>& shape);

  const GgufModel& model_;
  const LoraAdapter* adapter_;
  const ModelSpec& spec_;
  LayoutChooser choose_layout_;
  Device& device_;
  std::vector<TensorSpec> expected_;  // These are the tensors of the selected layer.
  std::unordered_set<const Tensor*> used_;
};

}  // namespace dyno
