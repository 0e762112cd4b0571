#pragma once

#include <string>

namespace dyno {

// In place of a GPU's name, from a server that does not say which it uses.
inline constexpr const char* kOnlyGpu = "*";

// One of llama-bench's two tests, after `depth` tokens that are cached and not timed.
struct SpeedTest {
  enum class Phase { kPrefill, kDecode };

  Phase phase = Phase::kPrefill;
  int tokens = 0;
  int depth = 0;
  int parallel = 1;  // Sequences at once, whose speeds are summed.

  bool is_prefill() const { return phase == Phase::kPrefill; }
  std::string name() const { return (is_prefill() ? "pp" : "tg") + std::to_string(tokens); }
  bool operator==(const SpeedTest&) const = default;
};

}  // namespace dyno
