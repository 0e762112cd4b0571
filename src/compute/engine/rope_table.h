#pragma once

#include <span>
#include <vector>

#include "model/arch/model_shape.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

struct RopeSettings {
  enum class Scaling { kLinear, kNtk, kYarn };

  int dimensions = 0;
  double base = 10000;
  Scaling scaling = Scaling::kLinear;
  double stretch = 1;          // Of the context.
  double trained_context = 1;  // For YaRN.
  double magnitude = 1;
  std::span<const float> factors{};  // Llama 3's: one to divide each frequency, or none.
};

RopeSettings read_rope_settings(const Metadata& metadata, const ModelShape& shape,
                                std::span<const float> factors);

class RopeTable {
 public:
  explicit RopeTable(const RopeSettings& settings);

  int pairs() const { return static_cast<int>(frequencies_.size()); }

  // Writes pairs() cosines, then as many sines.
  void angles(int position, float* target) const;

 private:
  std::vector<double> frequencies_;  // In radians a position.
  double magnitude_ = 1;
};

}  // namespace dyno
