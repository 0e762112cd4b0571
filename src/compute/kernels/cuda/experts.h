#pragma once

#include "compute/kernels/cuda/activations.h"

// Routing stays on the GPU, so that the host never waits inside a step.
namespace dyno::cuda {

// One warp chooses a token's experts. It needs a float of shared memory for each expert, and a lane
// reads back only what it wrote itself.
DYNO_DEVICE void route_token(const RouteArguments& task, int64_t token) {
  const float* logits = task.scores + token * task.experts;
  auto* ranks = static_cast<float*>(shared_memory());
  DYNO_UNROLL_BY(4)
  for (int expert = lane_index(); expert < task.experts; expert += kLanes) {
    const float logit = load_fresh(logits + expert);
    ranks[expert] = task.biases == nullptr ? logit : sigmoid(logit) + task.biases[expert];
  }
  float largest = 0;
  float total = 0;
  float* weights = task.slot_weights + token * task.active;
  DYNO_UNROLL_BY(1)
  for (int turn = 0; turn < task.active; ++turn) {
    float own_rank = -HUGE_VALF;
    int own_expert = 0;  // Scores that are NaN must still lead to some expert.
    DYNO_UNROLL_BY(4)
    for (int expert = lane_index(); expert < task.experts; expert += kLanes) {
      if (ranks[expert] > own_rank) own_expert = expert;
      own_rank = larger(own_rank, ranks[expert]);
    }
    const float best = largest_over_lanes(own_rank);
    const int expert = -largest_over_lanes(own_rank == best ? -own_expert : -task.experts);
    if (turn == 0) largest = best;
    float weight = task.is_sigmoid ? sigmoid(best) : expf(best - largest);
    if (task.biases != nullptr) weight = sigmoid(load_fresh(logits + expert));
    total += weight;
    if (expert % kLanes == lane_index()) ranks[expert] = -HUGE_VALF;
    if (turn % kLanes != lane_index()) continue;
    task.slot_experts[token * task.active + turn] = expert;
    weights[turn] = weight;
  }
  // As in ggml, the divisor is at least the smallest normal F16 number.
  const float factor = task.scale / (task.normalizes ? larger(total, 0x1p-14F) : 1);
  DYNO_UNROLL_BY(1)
  for (int turn = lane_index(); turn < task.active; turn += kLanes) weights[turn] *= factor;
}

struct RouteTokens : KernelBody<RouteArguments, kLanes> {
  static constexpr int kSharedBytes = 0;

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    route_token(task, block_index().x);
  }
};

// The order inside a group varies, but no slot's answer depends on it.
struct GroupSlots : KernelBody<GroupArguments, 256> {
  static constexpr int kSharedBytes = 0;  // The launch adds two ints for each expert.

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    auto* counts = static_cast<int*>(shared_memory());
    int* next_places = counts + task.experts;
    const int size = 1 << task.group_shift;
    for (int expert = thread_index(); expert < task.experts; expert += kThreads) counts[expert] = 0;
    for (int group = thread_index(); group < task.max_groups; group += kThreads) {
      task.groups[group] = {};
    }
    sync_block();
    for (int slot = thread_index(); slot < task.slots; slot += kThreads) {
      atomic_add(&counts[task.slot_experts[slot]], 1);
    }
    sync_block();
    for (int expert = thread_index(); expert < task.experts; expert += kThreads) {
      int group = 0;
      int first = 0;
      for (int earlier = 0; earlier < expert; ++earlier) {
        group += (counts[earlier] + size - 1) >> task.group_shift;
        first += counts[earlier];
      }
      next_places[expert] = first;
      for (int left = counts[expert]; left > 0; left -= size, first += size) {
        task.groups[group++] = {expert, first, smaller(left, size)};
      }
    }
    sync_block();
    for (int slot = thread_index(); slot < task.slots; slot += kThreads) {
      task.sorted_slots[atomic_add(&next_places[task.slot_experts[slot]], 1)] = slot;
    }
  }
};

struct MixSlots : KernelBody<MixArguments, 128> {
  static constexpr int kSharedBytes = 0;

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const int64_t token = block_index().x;
    const int column = block_index().y * kThreads + thread_index();
    if (column >= task.columns) return;
    float& output = task.outputs[token * task.columns + column];
    float sum = task.accumulate ? output : 0;
    DYNO_UNROLL_BY(4)
    for (int turn = 0; turn < task.active; ++turn) {
      const int64_t slot = token * task.active + turn;
      sum += task.slot_weights[slot] * task.slot_outputs[slot * task.columns + column];
    }
    if (task.shared_outputs != nullptr) {
      sum += (task.shared_logits == nullptr ? 1 : sigmoid(task.shared_logits[token])) *
             task.shared_outputs[token * task.columns + column];
    }
    output = sum;
  }
};

}  // namespace dyno::cuda
