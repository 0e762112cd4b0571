#pragma once

#include "compute/kernels/cuda/warp.h"

namespace dyno::cuda {

// A thread takes four adjacent values, so eight lanes cover one unit.
struct PrepareRows : KernelBody<RowArguments, RowArguments::kBlockColumns / 4> {
  static constexpr int kSharedBytes = kWarps * sizeof(float);

  DYNO_DEVICE static float sum_over_block(float value) {
    auto* sums = static_cast<float*>(shared_memory());
    value = sum_over_lanes(value);
    if (lane_index() == 0) sums[warp_index()] = value;
    sync_block();
    float total = 0;
    for (int warp = 0; warp < kWarps; ++warp) total += sums[warp];
    sync_block();
    return total;
  }

  DYNO_DEVICE static float gated(float gate, float up, GateActivation activation) {
    float slope = 1;
    if (activation == GateActivation::kClampedSwiglu) {
      gate = smaller(gate, kSwigluLimit);
      up = larger(smaller(up, kSwigluLimit), -kSwigluLimit) + 1;
      slope = kSwigluSlope;
    } else if (activation == GateActivation::kGeluTanh) {
      // (1 + tanh x) / 2 is the sigmoid of 2x; the first number is 2 * sqrt(2 / pi).
      slope = 1.5957691F * (1 + 0.044715F * gate * gate);
    }
    return gate / (1 + expf(-slope * gate)) * up;
  }

  DYNO_DEVICE static void write_bytes(const Arguments& task, int first, const float (&values)[4]) {
    // Compared as bits, a NaN is the largest value, and so propagates into the matmul.
    uint32_t largest = 0;
    for (const float value : values) largest = larger(largest, bits_of_float(fabsf(value)));
    const float scale = float_of_bits(largest_over_lanes<8>(largest)) / 127;
    const float inverse = scale > 1e-30F ? 1 / scale : 0;
    uint32_t word = 0;
    int sum = 0;
    DYNO_UNROLL
    for (int index = 0; index < 4; ++index) {
      const int code = inverse > 0 ? static_cast<int>(rintf(values[index] * inverse)) : 0;
      word |= static_cast<uint32_t>(code & 0xff) << (8 * index);
      sum += code;
    }
    const float half_sum = scale * static_cast<float>(sum_over_lanes<4>(sum));
    const float other_sum = shuffle_xor(half_sum, 4);
    if (first >= task.padded_columns) return;
    const int units = task.padded_columns / 32;
    Words* unit =
        static_cast<Words*>(task.outputs) + int64_t{3} * units * block_index().x + first / 32;
    unit[first / 16 % 2 * units].at[first / 4 % 4] = word;
    if (first % 32 != 0) return;
    *reinterpret_cast<InputScale*>(unit + 2 * units) = {
        scale, {half_sum, other_sum}, half_sum + other_sum};
  }

  DYNO_DEVICE static void write(const Arguments& task, int first, const float (&values)[4]) {
    if (task.form == RowForm::kBytes) return write_bytes(task, first, values);
    if (first >= task.padded_columns) return;
    const int64_t offset = int64_t{task.padded_columns} * block_index().x + first;
    if (task.form != RowForm::kFloat32) {
      const bool to_bfloat = task.form == RowForm::kBfloat16;
      static_cast<Packet<uint32_t, 2>*>(task.outputs)[offset / 4] = {
          {round_pair_finite(values[0], values[1], to_bfloat),
           round_pair_finite(values[2], values[3], to_bfloat)}};
      return;
    }
    float* outputs = static_cast<float*>(task.outputs) + offset;
    DYNO_UNROLL
    for (int index = 0; index < 4; ++index) {
      if (first + index >= task.padded_columns) break;
      outputs[index] = values[index] + (task.accumulate ? outputs[index] : 0);
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const int64_t offset = task.stride * block_index().x;
    const float* row = task.values + offset;
    const Normalizer<kThreads> normalized(task.norm, row, task.columns, thread_index(),
                                          [](float value) { return sum_over_block(value); });
    // Whole warps stay in the loop, since they round together.
    for (int start = block_index().y * Arguments::kBlockColumns + 4 * kLanes * warp_index();
         start < task.padded_columns; start += grid_size().y * Arguments::kBlockColumns) {
      const int first = start + 4 * lane_index();
      float values[4];
      float ups[4];
      // With no branch between them, the loads are in flight together.
      DYNO_UNROLL
      for (int index = 0; index < 4; ++index) {
        const int column = smaller(first + index, task.columns - 1);
        values[index] = normalized(row, column);
        ups[index] = task.ups == nullptr ? 0 : task.ups[offset + column];
      }
      DYNO_UNROLL
      for (int index = 0; index < 4; ++index) {
        if (task.ups != nullptr) values[index] = gated(values[index], ups[index], task.activation);
        if (first + index >= task.columns) values[index] = 0;
      }
      write(task, first, values);
    }
  }
};

}  // namespace dyno::cuda
