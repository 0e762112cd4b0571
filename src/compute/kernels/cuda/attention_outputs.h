#pragma once

#include "compute/kernels/cuda/activations.h"

// Joins the parts of an attention output, and writes it.
namespace dyno::cuda {

// This is below any real score. It is finite, so that the difference of two is not NaN.
inline constexpr float kNoScore = -1e30F;

// One output value over some of the positions. Its sums are weighted by 2^(score - largest).
struct PartialOutput {
  float largest = kNoScore;
  float total = 0;
  float sum = 0;

  DYNO_DEVICE void join(const PartialOutput& other) {
    const float joint = larger(largest, other.largest);
    const float own_share = power_of_two(largest - joint);
    const float other_share = power_of_two(other.largest - joint);
    *this = {joint, total * own_share + other.total * other_share,
             sum * own_share + other.sum * other_share};
  }

  DYNO_DEVICE float value() const { return total == 0 ? 0 : sum * (1 / total); }
};

// Gates and writes adjacent values of a head, from index `first` on. `place` counts the heads of
// all tokens. The whole warp calls it, and values past the head's end are not written.
template <int Count>
DYNO_DEVICE void write_attended(const AttentionArguments& task, int place, int first,
                                Packet<float, Count> values) {
  const int size = task.head_size;
  DYNO_UNROLL
  for (int index = 0; index < Count; ++index) {
    if (first + index >= size) continue;
    const int64_t head = int64_t{place} * size;
    if (task.gates != nullptr) values.at[index] *= sigmoid(task.gates[2 * head + first + index]);
    task.outputs[head + first + index] = values.at[index];
  }
  if (task.bytes.packets == nullptr) return;
  write_bytes(task.bytes, place / task.heads,
              first < size ? place % task.heads * size + first : INT_MAX, values);
}

// The warps divide the parts among them, so that each makes few loads in a row. A lane has two
// adjacent values.
struct MergeParts : KernelBody<AttentionArguments, 256> {
  static constexpr int kSharedBytes = 2 * kThreads * sizeof(PartialOutput);

  // Undoes the Hadamard rotation of the values, which is its own inverse.
  DYNO_DEVICE static void rotate_back(float (&values)[2]) {
    static_assert(kValueSpan == 2 * kLanes);
    const float sum = values[0] + values[1];
    values[1] = (values[0] - values[1]) / 8;
    values[0] = sum / 8;
    DYNO_UNROLL
    for (int turn = 0; turn < 10; ++turn) {
      float& own = values[turn % 2];
      const int bit = 1 << turn / 2;
      own = shuffle_xor(own, bit) + ((lane_index() & bit) == 0 ? own : -own);
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const int size = task.head_size;
    const int first = block_index().y * kValueSpan + 2 * lane_index();
    PartialOutput outputs[2];
    DYNO_UNROLL_BY(4)
    for (int part = warp_index(); part < task.parts; part += kWarps) {
      const float* partial =
          task.partials + (int64_t{block_index().x} * task.parts + part) * (size + 1);
      DYNO_UNROLL
      for (int half = 0; half < 2; ++half) {
        const int index = smaller(first + half, size - 1);
        outputs[half].join({partial[size], 1, partial[index]});
      }
    }
    auto* shared = static_cast<PartialOutput*>(shared_memory());
    shared[thread_index()] = outputs[0];
    shared[kThreads + thread_index()] = outputs[1];
    sync_block();
    if (warp_index() > 0) return;
    for (int warp = 1; warp < smaller(kWarps, task.parts); ++warp) {
      outputs[0].join(shared[warp * kLanes + lane_index()]);
      outputs[1].join(shared[kThreads + warp * kLanes + lane_index()]);
    }
    float values[] = {outputs[0].value(), outputs[1].value()};
    if (task.cache.is_rotated) rotate_back(values);
    write_attended<2>(task, block_index().x, first, {{values[0], values[1]}});
  }
};

}  // namespace dyno::cuda
