#pragma once

#include <string>
#include <string_view>

#include "model/arch/model_shape.h"
#include "model/gguf/gguf_writer.h"
#include "model/synthetic/quantization_mix.h"

namespace dyno {

inline constexpr std::string_view kSyntheticPrefix = "synthetic:";

// Seeded random weights in a real model's shapes.
struct SyntheticModel {
  ModelShape shape;
  const QuantizationMix* mix = nullptr;
  bool layers_changed = false;

  // The one spelling of this model, as in "synthetic:Llama-3.2-1B:Q4_0:layers=2".
  std::string name() const;
};

// Reads [synthetic:]SHAPE[:QUANT][:layers=N].
SyntheticModel parse_synthetic(std::string_view text);

// A writer that holds the whole model, to which keys and tensors may still be added. Without a
// vocabulary the file can be benchmarked but takes no text.
GgufWriter describe_synthetic(const SyntheticModel& model, bool with_vocabulary = true);

}  // namespace dyno
