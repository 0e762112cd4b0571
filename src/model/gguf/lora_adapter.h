#pragma once

#include <optional>
#include <vector>

#include "model/gguf/gguf_model.h"

namespace dyno {

// An update to a matrix: weights + scale * up * down. With experts, each has its own pair.
struct LowRankUpdate {
  int rank = 0;
  float scale = 1;
  std::vector<float> down{};  // [expert][rank][column]; for an embedding, [token][rank].
  std::vector<float> up{};    // [expert][row][rank]; for an embedding, [column][rank].
};

// A LoRA adapter in GGUF, as llama.cpp's convert_lora_to_gguf.py writes it.
class LoraAdapter {
 public:
  // Throws unless the file is an adapter, and every tensor of it fits `model`.
  LoraAdapter(const Path& path, const GgufModel& model);

  // Nothing for a tensor of the model that the adapter leaves alone.
  std::optional<LowRankUpdate> read_update(std::string_view tensor_name) const;

 private:
  void check_kind(const GgufModel& model) const;
  void check_pair(const std::string& name, const GgufModel& model) const;

  GgufModel file_;
};

}  // namespace dyno
