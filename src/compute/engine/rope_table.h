#pragma once

#include <span>
#include <vector>

#include "model/arch/rope_settings.h"

namespace dyno {

// Computes the sines and cosines by which RoPE rotates each position.
class RopeTable {
 public:
  // `factors` is the tensor rope_freqs, which has one value for each pair, or is empty.
  explicit RopeTable(const RopeSettings& settings, std::span<const float> factors = {});

  int pairs() const { return static_cast<int>(frequencies_.size()); }

  // Writes pairs() cosines, then as many sines.
  void angles(int position, float* target) const;

 private:
  std::vector<double> frequencies_;  // These are in radians per position.
  double magnitude_ = 1;
};

}  // namespace dyno
