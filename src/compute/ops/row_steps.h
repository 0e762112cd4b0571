#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "compute/ops/operands.h"
#include "compute/ops/workers.h"

// Operations on one token's row of activations.
namespace dyno::cpu {

// A task of row operations has this many values, which is about two microseconds of work. Less is
// not worth handing to another thread.
inline constexpr int64_t kRowTaskValues = 16384;
// With more threads than this, a row's values lie in many other cores' caches and take far longer
// to read. Tasks may then be as small as kSmallestRowTaskValues.
inline constexpr int kFewThreads = 4;
inline constexpr int64_t kSmallestRowTaskValues = 2048;

// Calls body(token, thread) for each token. `values` is the size of one token's work, which decides
// how many tokens make a task.
template <class Body>
void for_each_token(Workers& workers, int64_t tokens, int64_t values, const Body& body) {
  const int64_t task_tokens = divide_up(
      workers.pool().size() > kFewThreads ? kSmallestRowTaskValues : kRowTaskValues, values);
  workers.pool().for_each(divide_up(tokens, task_tokens), [&](int64_t task, int thread) {
    const int64_t end = std::min(tokens, (task + 1) * task_tokens);
    for (int64_t token = task * task_tokens; token < end; ++token) body(token, thread);
  });
}

// Calls body(token, first, count, thread) for ranges of columns that cover each token's row. Rows
// are cut, at multiples of kSlabColumnStep, if whole ones would be too few for the threads.
template <class Body>
void for_each_column_range(Workers& workers, int tokens, int columns, int64_t values,
                           const Body& body) {
  constexpr int kRangesPerThread = 10;
  const int threads = workers.pool().size();
  const int steps = divide_up(columns, kSlabColumnStep);
  const int64_t wanted =
      threads > kFewThreads ? kRangesPerThread * threads / std::max(tokens, 1) : 1;
  const int64_t ranges =
      std::clamp<int64_t>(std::min(wanted, values / kSmallestRowTaskValues), 1, steps);
  for_each_token(workers, tokens * ranges, values / ranges, [&](int64_t index, int thread) {
    const auto border = [&](int64_t range) {
      return std::min(columns, static_cast<int>(steps * range / ranges) * kSlabColumnStep);
    };
    const int first = border(index % ranges);
    body(index / ranges, first, border(index % ranges + 1) - first, thread);
  });
}

inline void normalize_row(const RowKernels& kernels, const Norm& norm, const float* input, int size,
                          float* output) {
  if (norm.biases == nullptr) {
    kernels.rms_norm(input, norm.weights, size, norm.epsilon, output);
  } else {
    kernels.layer_norm(input, norm.weights, norm.biases, size, norm.epsilon, output);
  }
}

inline void rotate_head(const RowKernels& kernels, const Rotation& rotation, int64_t token,
                        float* head) {
  kernels.rope(head, rotation.angles + token * 2 * rotation.pairs, rotation.pairs,
               rotation.pairing);
}

}  // namespace dyno::cpu
