#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compute/engine/device.h"

namespace dyno {

// A table with a row for each token. It stays in the file, because a pass reads few of its rows.
class EmbeddingTable {
 public:
  EmbeddingTable(const Tensor& table, std::optional<LowRankUpdate> update, float scale);

  // Writes the tokens' rows, multiplied by the scale, to `target` on the device.
  void look_up(std::span<const int> tokens, Device& device, float* target);

 private:
  const Tensor& table_;
  std::optional<LowRankUpdate> update_;
  float scale_;
  std::vector<uint8_t> stored_row_;
  std::vector<float> rows_;
};

}  // namespace dyno
