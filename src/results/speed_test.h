#pragma once

#include <string>

namespace dyno {

// This stands in for a GPU's name when a server does not say which GPU it uses.
inline constexpr const char* kOnlyGpu = "*";

// A prefill (ppN) or decode (tgN) test, as in llama-bench. It starts with `depth` tokens in the KV
// cache, which are not timed.
struct SpeedTest {
  enum class Phase { kPrefill, kDecode };

  Phase phase = Phase::kPrefill;
  int tokens = 0;
  int depth = 0;
  int parallel = 1;  // This many sequences run at once, and their speeds are summed.

  bool is_prefill() const { return phase == Phase::kPrefill; }
  std::string name() const { return (is_prefill() ? "pp" : "tg") + std::to_string(tokens); }
  bool operator==(const SpeedTest&) const = default;
};

}  // namespace dyno
