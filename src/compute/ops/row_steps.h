#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "compute/ops/operands.h"
#include "compute/ops/workers.h"

// Operations on one token's row of activations.
namespace dyno::cpu {

// Calls body(token, thread) for each token. `values` is the size of one token's work, which decides
// how many tokens make a task.
template <class Body>
void for_each_token(Workers& workers, int tokens, int64_t values, const Body& body) {
  // This is about two microseconds of work. Less is not worth handing to another thread.
  constexpr int64_t kTaskValues = 16384;
  const int64_t task_tokens = divide_up(kTaskValues, values);
  workers.pool().for_each(divide_up<int64_t>(tokens, task_tokens), [&](int64_t task, int thread) {
    const int64_t end = std::min<int64_t>(tokens, (task + 1) * task_tokens);
    for (int64_t token = task * task_tokens; token < end; ++token) body(token, thread);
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
