#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "model/arch/model_spec.h"

// The tensors that a spec calls for. Synthetic models are written from this list, and the engine
// checks a file against it. It is complete from SpecCoverage::kTensors on.
namespace dyno {

// One of the matrices in a fused tensor.
struct FusedPart {
  TensorRole role;
  int64_t first_row;
  int64_t rows;
};

struct TensorSpec {
  TensorRole role = TensorRole::kEmbedding;
  int layer = kNoLayer;
  std::vector<int64_t> shape{};  // A vector has a size; a matrix has columns, rows and any experts.
  // Whether the family's models have a bias for this matrix. The engine takes one for any matrix.
  bool has_bias = false;
  std::vector<FusedPart> parts{};
  std::string own_name{};  // With a role that has no stem, this is the name within the layer.

  bool is_matrix() const;
  // Whether a file may hold factors for this matrix's products, under scale_name().
  bool may_be_scaled() const;
  std::string name() const;
};

// The tensors of one layer, while they are being listed.
struct TensorList {
  int layer = kNoLayer;
  std::vector<TensorSpec> tensors{};

  void add(TensorRole role, std::vector<int64_t> shape, bool has_bias = false);
  void add_own_matrix(std::string name, std::vector<int64_t> shape);
  // Adds a tensor that is never quantized.
  void add_own_floats(std::string name, std::vector<int64_t> shape);
  void remove(std::initializer_list<TensorRole> roles);
};

// With kNoLayer, this returns the embeddings, the final norm, any untied head and the like.
std::vector<TensorSpec> tensors_of_layer(const ModelSpec& spec, int layer);

// Returns the tensors outside the layers, and then those of each layer.
std::vector<TensorSpec> tensors_of_model(const ModelSpec& spec);

}  // namespace dyno
