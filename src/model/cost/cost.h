#pragma once

#include <algorithm>
#include <cstdint>

#include "model/arch/attention_layout.h"
#include "model/arch/model_shape.h"
#include "model/cost/operation.h"

namespace dyno {

// The least that any engine must do. An operation is a multiplication or an addition.
struct Work {
  double bytes = 0;
  double integer_operations = 0;  // On quantized data.
  double float_operations = 0;
  double bfloat_operations = 0;  // The part of those that is on BF16 data.

  Work& operator+=(const Work& other);
  Work operator*(double factor) const;
};

// `count` multiply-adds on `bytes` of data of this type.
Work multiply_add(TensorType type, double bytes, double count);

Work total_of(const ByOperation<Work>& parts);

// A tensor that a pass reads.
struct TensorCost {
  int layer = 0;  // The head is the layer after the last.
  TensorType type = TensorType::kF32;
  int64_t bytes = 0;
  double multiplied_weights = 0;
  double rows = 0;  // Of all experts.
  double active_share = 1;
  bool is_routed = false;
  bool is_for_last_token = false;  // Of a prompt: nothing but the logits depends on it.
};

struct LayerCost {
  int64_t dense_bytes = 0;
  int64_t expert_bytes = 0;
  LayerAttention attention{};
};

// What a model costs to run, counted tensor by tensor.
class CostModel {
 public:
  CostModel(const GgufModel& model, TensorType cache_type);

  // One pass over `tokens` new tokens after `depth` cached ones, with logits for the last.
  Work forward(int64_t tokens, double depth) const;

  // The average pass while `tokens` tokens are generated one by one.
  Work decode_step(int64_t tokens, int64_t depth) const;

  // The same two, in parts.
  ByOperation<Work> forward_parts(int64_t tokens, double depth) const;
  ByOperation<Work> decode_step_parts(int64_t tokens, int64_t depth, int sequences = 1) const;

  // One layer's part of forward().
  Work attention_work(int layer, double tokens, double depth) const;

  // With any recurrent state, as llama.cpp allocates it.
  int64_t cache_bytes(int64_t positions) const;

  const ModelShape& shape() const { return shape_; }
  TensorType cache_type() const { return cache_type_; }
  const std::vector<TensorCost>& tensors() const { return tensors_; }
  int layer_count() const { return static_cast<int>(layers_.size()) - 1; }
  const LayerCost& layer(int index) const { return layers_.at(static_cast<size_t>(index)); }
  // llama.cpp's -ngl counts from the head down, and takes in the draft layers that we leave out.
  // These convert between that flag and the number of our layers, with the head, on the GPU.
  int gpu_layers_flag(int offloaded) const {
    return offloaded + (offloaded > 1 ? draft_layers() : 0);
  }
  int offloaded_layers(int flag) const {
    return flag > 1 ? std::max(1, flag - draft_layers()) : flag;
  }
  // Of what text hardly reads: embedding tables, and towers for images and sound.
  int64_t lookup_bytes() const { return lookup_bytes_; }

 private:
  int draft_layers() const { return std::max(0, shape_.layers - layer_count()); }
  void add_tensor(const Tensor& tensor);

  ModelShape shape_;
  TensorType cache_type_;
  std::vector<TensorCost> tensors_;
  std::vector<LayerCost> layers_;  // And the head.
  int64_t lookup_bytes_ = 0;
  // Bytes are for a pass, operations for a token.
  ByOperation<Work> every_token_{};
  ByOperation<Work> last_token_only_{};
};

}  // namespace dyno
