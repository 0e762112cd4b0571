#pragma once

#include "base/arithmetic.h"
#include "compute/engine/cuda/queue.h"
#include "compute/engine/device.h"

namespace dyno::cuda {

inline RowNorm row_norm(const Norm& norm) {
  return {norm.weights, norm.biases, norm.epsilon};
}

inline RowArguments rows_of(const float* values, int columns, const Norm& norm = {}) {
  return {.values = values, .stride = columns, .columns = columns, .norm = row_norm(norm)};
}

template <class Run>
int max_tokens(std::span<const Run> sequences) {
  int tokens = 0;
  for (const Run& run : sequences) tokens = std::max(tokens, run.tokens);
  return tokens;
}

template <class Run>
int total_tokens(std::span<const Run> sequences) {
  int tokens = 0;
  for (const Run& run : sequences) tokens += run.tokens;
  return tokens;
}

// Blocks that share a row each compute its norm again, so rows are shared only when there are few
// of them.
inline void launch_rows(Queue& queue, int rows, const RowArguments& task) {
  const bool shares = rows < queue.gpu().multiprocessors && task.outputs != task.values;
  queue.launch(row_kernel(),
               {rows, shares ? divide_up(task.padded_columns, RowArguments::kBlockColumns) : 1},
               task);
}

inline void write_rows(Queue& queue, int rows, RowArguments task, const Output& output) {
  task.outputs = output.values;
  task.padded_columns = task.columns;
  if (task.output_stride == 0) task.output_stride = task.columns;
  task.accumulate = output.accumulate;
  launch_rows(queue, rows, task);
}

}  // namespace dyno::cuda
