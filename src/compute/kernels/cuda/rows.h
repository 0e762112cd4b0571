#pragma once

#include "compute/kernels/cuda/activations.h"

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

  // Values past the row's end, and those of a row that is null, are zero.
  DYNO_DEVICE static Floats load_four(const float* row, int first, int columns) {
    Floats four{};
    if (row == nullptr) return four;
    if (first + 4 <= columns && is_aligned(row)) {
      return *reinterpret_cast<const Floats*>(row + first);
    }
    DYNO_UNROLL
    for (int index = 0; index < 4; ++index) {
      if (first + index < columns) four.at[index] = row[first + index];
    }
    return four;
  }

  DYNO_DEVICE static void write_floats(const Arguments& task, int first, const Floats& values) {
    if (first >= task.padded_columns) return;
    const int64_t offset = task.output_stride * block_index().x;
    if (task.form != RowForm::kFloat32) {
      const bool to_bfloat = task.form == RowForm::kBfloat16;
      static_cast<Packet<uint32_t, 2>*>(task.outputs)[(offset + first) / 4] = {
          {round_pair_finite(values.at[0], values.at[1], to_bfloat),
           round_pair_finite(values.at[2], values.at[3], to_bfloat)}};
      return;
    }
    float* row = static_cast<float*>(task.outputs) + offset;
    Floats sums = load_four(task.accumulate ? row : nullptr, first, task.padded_columns);
    DYNO_UNROLL
    for (int index = 0; index < 4; ++index) {
      sums.at[index] = task.factor * (sums.at[index] + values.at[index]);
    }
    if (first + 4 <= task.padded_columns && is_aligned(row)) {
      *reinterpret_cast<Floats*>(row + first) = sums;
      return;
    }
    DYNO_UNROLL
    for (int index = 0; index < 4; ++index) {
      if (first + index < task.padded_columns) row[first + index] = sums.at[index];
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const float* row = task.values + task.stride * block_index().x;
    const float* gate_row =
        task.gates == nullptr ? nullptr : task.gates + task.gate_stride * block_index().x;
    const float scale = task.scale == nullptr ? 1 : *task.scale;
    const Normalizer<kThreads> normalized(task.norm, row, task.columns, thread_index(),
                                          [](float value) { return sum_over_block(value); });
    // Whole warps stay in the loop, since they round together.
    for (int start = block_index().y * Arguments::kBlockColumns + 4 * kLanes * warp_index();
         start < task.padded_columns; start += grid_size().y * Arguments::kBlockColumns) {
      const int first = start + 4 * lane_index();
      Floats values = load_four(row, first, task.columns);
      const Floats weights = load_four(task.norm.weights, first, task.columns);
      const Floats biases = load_four(task.norm.biases, first, task.columns);
      const Floats gates = load_four(gate_row, first, task.columns);
      DYNO_UNROLL
      for (int index = 0; index < 4; ++index) {
        float value = scale * normalized(values.at[index], weights.at[index], biases.at[index]);
        if (gate_row != nullptr) value = gated(gates.at[index], value, task.activation);
        if (task.cap != 0) value = task.cap * tanhf(value / task.cap);
        values.at[index] = first + index < task.columns ? value : 0;
      }
      if (task.bytes.packets != nullptr) write_bytes(task.bytes, block_index().x, first, values);
      if (task.outputs != nullptr) write_floats(task, first, values);
    }
  }
};

}  // namespace dyno::cuda
