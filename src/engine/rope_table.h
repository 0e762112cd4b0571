#pragma once

#include <span>
#include <vector>

#include "model/gguf_model.h"
#include "model/model_shape.h"

namespace dyno {

// RoPE's angles under the model's scaling: linear, YaRN, or Llama 3's factor for each pair.
class RopeTable {
 public:
  // `factors` divide the frequencies, and may be empty.
  RopeTable(const Metadata& metadata, const ModelShape& shape, std::span<const float> factors);

  int pairs() const { return static_cast<int>(frequencies_.size()); }

  // Writes pairs() cosines, then as many sines.
  void angles(int position, float* target) const;

 private:
  std::vector<double> frequencies_;  // In radians a position.
  double magnitude_ = 1;
};

}  // namespace dyno
