#pragma once

#include <optional>
#include <vector>

#include "model/gguf/gguf_model.h"

namespace dyno {

// A LoRA update, which turns a matrix W into W + scale * B * A. Each expert has its own pair.
struct LowRankUpdate {
  int rank = 0;
  float scale = 1;
  // LoRA A is laid out as [expert][rank][column], or for an embedding as [token][rank].
  std::vector<float> lora_a{};
  // LoRA B is laid out as [expert][row][rank], or for an embedding as [column][rank].
  std::vector<float> lora_b{};
};

// A LoRA adapter in GGUF, as llama.cpp's convert_lora_to_gguf.py writes it.
class LoraAdapter {
 public:
  // Throws unless the file is an adapter, and every tensor of it fits `model`.
  LoraAdapter(const Path& path, const GgufModel& model);

  // Returns nothing for a tensor of the model that the adapter leaves alone.
  std::optional<LowRankUpdate> read_update(std::string_view tensor_name) const;

 private:
  void check_kind(const GgufModel& model) const;
  void check_pair(const std::string& name, const GgufModel& model) const;

  GgufModel file_;
};

}  // namespace dyno
