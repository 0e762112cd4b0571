#pragma once

namespace dyno {

// What decides the angles of rotary position embedding (RoPE).
struct RopeSettings {
  enum class Scaling { kLinear, kNtk, kYarn };

  int dimensions = 0;  // This many values of each head are rotated.
  double base = 10000;
  Scaling scaling = Scaling::kLinear;
  double stretch = 1;          // The context is extended by this factor.
  double trained_context = 1;  // YaRN needs the length of the context before it was extended.
  double magnitude = 1;        // Every sine and cosine is multiplied by this.
  // Whether each frequency is divided by its entry in the tensor rope_freqs, as in Llama 3.
  bool uses_frequency_factors = false;

  bool operator==(const RopeSettings&) const = default;
};

}  // namespace dyno
