#include "compute/engine/cuda/delta_net.h"

#include <cmath>

#include "base/error.h"
#include "compute/engine/cuda/row_steps.h"

namespace dyno::cuda {

const int* DeltaNetRunner::table_of(std::span<const RecurrentRun> sequences) {
  std::vector<int> table(sizeof(RecurrentEntry) / sizeof(int) * sequences.size());
  int first_row = 0;
  for (size_t index = 0; index < sequences.size(); ++index) {
    const RecurrentRun& run = sequences[index];
    const int64_t bytes =
        reinterpret_cast<intptr_t>(run.state) - reinterpret_cast<intptr_t>(sequences[0].state);
    set_entry(table, index,
              RecurrentEntry{bytes / int64_t{sizeof(float)}, first_row, run.tokens,
                             run.is_first ? 1 : 0});
    first_row += run.tokens;
  }
  return queue_.add_table(table);
}

void DeltaNetRunner::launch_convolution(const DeltaArguments& task,
                                        std::span<const RecurrentRun> sequences) {
  const auto kernel = convolution_kernel();
  queue_.launch(kernel,
                {divide_up(task.channels, kernel.threads / kLanes * task.key_size),
                 divide_up(max_tokens(sequences), DeltaArguments::kConvolvedTokens),
                 static_cast<int>(sequences.size())},
                task);
}

void DeltaNetRunner::run(const DeltaNetStep& step, PreparedRows& outputs) {
  const DeltaNetShape& shape = step.shape;
  if (shape.key_size > kLargestDeltaKeySize) {
    throw Unavailable(
        "the cuda runtime has delta nets with keys of up to {}, not {}. Use --backend cpu.",
        kLargestDeltaKeySize, shape.key_size);
  }
  const int rows = total_tokens(step.sequences);
  const int width = static_cast<int>(shape.value_width());
  // The decays of a head's channels are read 16 bytes at a time.
  const auto gate_stride = round_up<int64_t>(shape.decay_width() + shape.value_heads, 4);
  const DeltaArguments task{.table = table_of(step.sequences),
                            .states = step.sequences[0].state,
                            .history_offset = shape.matrix_floats(),
                            .inputs = step.inputs.values,
                            .input_stride = step.inputs.stride,
                            .weights = step.weights.convolution,
                            .taps = shape.taps,
                            .channels = static_cast<int>(shape.channels()),
                            .convolved = convolved_.reserve(rows * shape.channels()),
                            .convolved_stride = shape.channels(),
                            .key_size = shape.key_size,
                            .key_heads = shape.key_heads,
                            .value_heads = shape.value_heads,
                            .value_size = shape.value_size,
                            .decays_per_head = shape.decays_per_head(),
                            .length_epsilon = step.weights.length_epsilon,
                            .decay_inputs = step.decay_inputs.values,
                            .decay_stride = step.decay_inputs.stride,
                            .strength_inputs = step.strength_inputs.values,
                            .strength_stride = step.strength_inputs.stride,
                            .decay_biases = step.weights.decay_biases,
                            .decay_rates = step.weights.decay_rates,
                            .gates = gates_.reserve(rows * gate_stride),
                            .gate_stride = gate_stride,
                            .scale = 1 / std::sqrt(static_cast<float>(shape.key_size)),
                            .outputs = step.outputs.values,
                            .output_stride = step.outputs.stride};
  launch_convolution(task, step.sequences);
  const auto kernel = delta_rule_kernel(shape.key_size);
  queue_.launch(kernel,
                {width * delta_rule_lanes(shape.key_size) / kernel.threads, 1,
                 static_cast<int>(step.sequences.size())},
                task);
  RowArguments written = rows_of(step.outputs.values, width);
  written.stride = step.outputs.stride;
  outputs.reset(written, rows);
  if (step.gates.values == nullptr) return;
  normalize_gated({step.outputs.read_only(), step.gates, step.outputs, rows, shape.value_heads,
                   shape.value_size, step.weights.output_norm},
                  shape.value_size % 32 == 0 ? outputs.claim_bytes() : ByteRows{});
}

void DeltaNetRunner::convolve(const ConvolutionStep& step) {
  const RecurrentRun all[] = {{step.tokens, step.history}};
  launch_convolution({.table = table_of(all),
                      .states = step.history,
                      .inputs = step.inputs.values,
                      .input_stride = step.inputs.stride,
                      .weights = step.weights,
                      .taps = step.taps,
                      .channels = step.channels,
                      .convolved = step.outputs.values,
                      .convolved_stride = step.outputs.stride,
                      .key_size = 2 * kLanes},
                     all);
}

void DeltaNetRunner::normalize_gated(const GatedNormStep& step, const ByteRows& bytes) {
  const auto kernel = gated_norm_kernel();
  queue_.launch(kernel, {step.tokens, divide_up(step.heads, kernel.threads / kLanes)},
                {step.inputs.values, step.inputs.stride, step.gates.values, step.gates.stride,
                 step.outputs.values, step.outputs.stride, step.heads, step.head_size,
                 row_norm(step.norm), bytes});
}

}  // namespace dyno::cuda
