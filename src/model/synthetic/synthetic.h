#pragma once

#include <string>
#include <string_view>

#include "model/arch/header_key.h"
#include "model/arch/model_shape.h"
#include "model/gguf/gguf_writer.h"
#include "model/synthetic/quantization_mix.h"

namespace dyno {

inline constexpr std::string_view kSyntheticPrefix = "synthetic:";

// A model with a real one's shapes and seeded random weights.
struct SyntheticModel {
  ModelShape shape;
  const QuantizationMix* mix = nullptr;
  bool layers_changed = false;
  bool vocabulary_changed = false;
  HeaderKeys keys{};  // These are added to those of the family, or replace them.

  // Returns the canonical name, such as "synthetic:Llama-3.2-1B:Q4_0:layers=2".
  std::string name() const;
};

// Reads [synthetic:]SHAPE[:QUANT][:layers=N][:vocabulary=N].
SyntheticModel parse_synthetic(std::string_view text);

// Returns a writer that holds the model's keys, but no vocabulary and no tensors.
GgufWriter describe_synthetic_header(const SyntheticModel& model);

// Returns a writer that holds the whole model, to which keys and tensors may still be added.
// Without a vocabulary the file can be benchmarked but takes no text.
GgufWriter describe_synthetic(const SyntheticModel& model, bool with_vocabulary = true);

}  // namespace dyno
