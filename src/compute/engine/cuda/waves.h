#pragma once

#include <algorithm>

#include "base/arithmetic.h"

namespace dyno::cuda {

// Beyond this many waves of blocks, cutting them gains little, and their parts' sums take memory.
inline constexpr int kMostWaves = 4;

// Returns the number of parts to cut each of `blocks` blocks into, so that the last wave of them
// ends soonest on a GPU that runs `resident` at once. A whole block is `steps` steps. Starting one
// is taken to cost two more, and so is joining the parts.
inline int quickest_parts(int64_t blocks, int resident, int steps, int most_parts) {
  const int64_t limit = std::min<int64_t>({most_parts, steps, kMostWaves * resident / blocks});
  const auto cost = [&](int parts) {
    return divide_up<int64_t>(blocks * parts, resident) *
           (divide_up(steps, parts) + (parts == 1 ? 2 : 4));
  };
  int best = 1;
  for (int parts = 2; parts <= limit; ++parts) {
    if (cost(parts) < cost(best)) best = parts;
  }
  return best;
}

}  // namespace dyno::cuda
