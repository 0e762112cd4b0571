#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "model/arch/model_spec.h"
#include "model/cost/mixer_cost.h"
#include "model/cost/operation.h"

namespace dyno {

class ModelLayout;

// The minimum memory traffic and arithmetic that any engine needs for some task, from which its
// roofline follows. An operation is one multiplication or one addition.
struct Work {
  double bytes = 0;
  double integer_operations = 0;  // These are the operations on quantized data.
  double float_operations = 0;
  double bfloat_operations = 0;  // This is the part of float_operations that is on BF16 data.
  double short_operations = 0;   // This part of float_operations may be done in 16-bit integers.
  double half_operations = 0;    // This is the part of float_operations that is on F16 data.

  Work& operator+=(const Work& other);
  Work operator*(double factor) const;
};

// Returns the work of `count` multiply-adds on `bytes` of data of this type.
Work multiply_add(TensorType type, double bytes, double count);

// Returns the same for attention, in which `query_rows` queries share each KV head. With enough of
// them and wide keys, our kernels multiply a float cache in 16-bit integers.
Work attention_multiply_add(TensorType cache_type, double bytes, double count, int key_size,
                            double query_rows);

Work total_of(const ByOperation<Work>& parts);

// The cost of one tensor that a forward pass reads.
struct TensorCost {
  std::string name;
  int layer = 0;  // The head counts as the layer after the last.
  TensorType type = TensorType::kF32;
  int64_t bytes = 0;
  double multiplied_weights = 0;
  double rows = 0;          // The rows of all experts are added up.
  double active_share = 1;  // One token uses this share of the tensor.
  bool is_routed = false;
  // Only the logits depend on such a tensor, so prefill applies it to the last token alone.
  bool is_for_last_token = false;
  // Our kernels read this matrix in place, and so unpack its blocks again in every pass.
  bool is_in_place = false;
};

struct MixerParts {
  Work attention{};
  Work indexer{};
  Work recurrence{};
};

struct LayerCost {
  int64_t dense_bytes = 0;
  int64_t expert_bytes = 0;
  MixerCost attention{};
};

// What a model costs to run, counted tensor by tensor.
class CostModel {
 public:
  // Weights count as they are stored, unless our kernels hold them in a `layout`.
  CostModel(const GgufModel& model, TensorType cache_type, const ModelLayout* layout = nullptr);

  // Returns the work of one pass over `tokens` new tokens after `depth` cached ones, with logits
  // for the last.
  Work forward(int64_t tokens, double depth) const;

  // Returns the work of the average pass while `tokens` tokens are generated one by one.
  Work decode_step(int64_t tokens, int64_t depth) const;

  // These return the same two figures, divided by operation.
  ByOperation<Work> forward_parts(int64_t tokens, double depth) const;
  ByOperation<Work> decode_step_parts(int64_t tokens, int64_t depth, int sequences = 1) const;

  // Returns what one layer's mixer contributes to forward(), whole and in its parts.
  Work attention_work(int layer, double tokens, double depth) const;
  MixerParts mixer_parts(int layer, double tokens, double depth) const;

  // Returns the size of one sequence's KV cache and recurrent state, as llama.cpp allocates them.
  int64_t cache_bytes(int64_t positions) const;

  // Returns the share of one decode step's bytes that is read on the GPU, given llama.cpp's -ngl
  // and
  // --n-cpu-moe.
  double offloaded_read_share(int gpu_layers, int cpu_expert_layers, double depth) const;

  const ModelSpec& spec() const { return spec_; }
  const ModelShape& shape() const { return spec_.shape; }
  TensorType cache_type() const { return cache_type_; }
  const std::vector<TensorCost>& tensors() const { return tensors_; }
  int layer_count() const { return static_cast<int>(layers_.size()) - 1; }
  const LayerCost& layer(int index) const { return layers_.at(static_cast<size_t>(index)); }
  // llama.cpp's -ngl counts from the head down, and includes the draft layers that we leave out.
  // These convert between that flag and the number of our layers, with the head, on the GPU.
  int gpu_layers_flag(int offloaded) const {
    return offloaded + (offloaded > 1 ? draft_layers() : 0);
  }
  int offloaded_layers(int flag) const {
    return flag > 1 ? std::max(1, flag - draft_layers()) : flag;
  }
  // Returns the size of what a text pass hardly reads: embedding tables, and the encoders for
  // images and audio.
  int64_t lookup_bytes() const { return lookup_bytes_; }
  // Returns the size of the tables that are too large to load, whose rows are read from the disk.
  int64_t disk_bytes() const { return disk_bytes_; }

 private:
  int draft_layers() const { return std::max(0, shape().layers - layer_count()); }
  void add_tensor(const Tensor& tensor, const ModelLayout* layout);

  ModelSpec spec_;
  TensorType cache_type_;
  int first_stateless_layer_;  // Prefill takes only its last token through the layers from here on.
  std::vector<TensorCost> tensors_;
  std::vector<LayerCost> layers_;  // The last entry is the head.
  int64_t lookup_bytes_ = 0;
  int64_t disk_bytes_ = 0;
  // In these two, bytes are counted per pass and operations per token.
  ByOperation<Work> every_token_{};
  ByOperation<Work> last_token_only_{};
};

}  // namespace dyno
