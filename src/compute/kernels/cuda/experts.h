#pragma once

#include "compute/kernels/cuda/warp.h"

// Routing stays on the GPU, so that the host never waits inside a step.
namespace dyno::cuda {

struct RouteTokens : KernelBody<RouteArguments, 128> {
  static constexpr int kSharedBytes = 0;

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const int64_t token = block_index().x * kWarps + warp_index();
    if (token >= task.tokens) return;
    float* scores = task.scores + token * task.experts;
    float largest = 0;
    float total = 0;
    // A lane reads back only what it wrote itself.
    for (int turn = 0; turn < task.active; ++turn) {
      float own_score = -HUGE_VALF;
      int own_expert = 0;  // Scores that are NaN must still lead to some expert.
      for (int expert = lane_index(); expert < task.experts; expert += kLanes) {
        if (scores[expert] > own_score) own_expert = expert;
        own_score = larger(own_score, scores[expert]);
      }
      const float best = largest_over_lanes(own_score);
      const int expert = -largest_over_lanes(own_score == best ? -own_expert : -task.experts);
      if (turn == 0) largest = best;
      const float weight = expf(best - largest);
      total += weight;
      if (expert % kLanes == lane_index()) scores[expert] = -HUGE_VALF;
      if (turn % kLanes != lane_index()) continue;
      task.slot_experts[token * task.active + turn] = expert;
      task.slot_weights[token * task.active + turn] = weight;
    }
    for (int turn = lane_index(); turn < task.active; turn += kLanes) {
      task.slot_weights[token * task.active + turn] /= total;
    }
  }
};

// The order inside a group varies, but no slot's answer depends on it.
struct GroupSlots : KernelBody<GroupArguments, 256> {
  static constexpr int kSharedBytes = 0;  // The launch adds two ints for each expert.

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    auto* counts = static_cast<int*>(shared_memory());
    int* next_places = counts + task.experts;  // Each group spans kVectorTokens places.
    for (int expert = thread_index(); expert < task.experts; expert += kThreads) counts[expert] = 0;
    for (int group = thread_index(); group < task.max_groups; group += kThreads) {
      task.groups[group].count = 0;
    }
    sync_block();
    for (int slot = thread_index(); slot < task.slots; slot += kThreads) {
      atomic_add(&counts[task.slot_experts[slot]], 1);
    }
    sync_block();
    for (int expert = thread_index(); expert < task.experts; expert += kThreads) {
      int group = 0;
      for (int earlier = 0; earlier < expert; ++earlier) {
        group += (counts[earlier] + kVectorTokens - 1) / kVectorTokens;
      }
      next_places[expert] = group * kVectorTokens;
      for (int left = counts[expert]; left > 0; left -= kVectorTokens, ++group) {
        task.groups[group].expert = expert;
        task.groups[group].count = smaller(left, kVectorTokens);
      }
    }
    sync_block();
    for (int slot = thread_index(); slot < task.slots; slot += kThreads) {
      const int place = atomic_add(&next_places[task.slot_experts[slot]], 1);
      task.groups[place / kVectorTokens].slots[place % kVectorTokens] = slot;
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
    output = sum;
  }
};

}  // namespace dyno::cuda
