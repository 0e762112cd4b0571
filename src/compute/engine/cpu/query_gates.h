#pragma once

#include "base/os/page_buffer.h"
#include "compute/engine/device.h"
#include "compute/ops/workers.h"

namespace dyno::cpu {

// Handles the gates of an attention step that has them, before and after attention itself.
class QueryGates {
 public:
  explicit QueryGates(Workers& workers) : workers_(workers) {}

  // Returns the same step with a copy of its queries that holds no gates.
  AttentionStep remove_from(const AttentionStep& step, int head_size);
  // Multiplies the step's outputs by the sigmoids of its gates.
  void apply(const AttentionStep& step, int head_size);

 private:
  Workers& workers_;
  PageBuffer queries_;
};

}  // namespace dyno::cpu
