#pragma once

#include "compute/kernels/cuda/activations.h"

// The three kernels of a gated delta net. ops/delta_net_step.h has the formulas.
namespace dyno::cuda {

DYNO_DEVICE RecurrentEntry recurrent_entry(const DeltaArguments& task) {
  return reinterpret_cast<const RecurrentEntry*>(task.table)[block_index().z];
}

// A warp takes one span of channels, which is a head among the queries and keys, for a run of
// tokens. The first run is the only one that reads the history, and so it also updates it.
struct Convolve : KernelBody<DeltaArguments, 128> {
  static constexpr int kSharedBytes = 0;
  static constexpr int kRun = Arguments::kConvolvedTokens;
  static_assert(kRun >= kMaxConvolutionTaps - 1);

  DYNO_DEVICE static void convolve_span(const Arguments& task, const RecurrentEntry& sequence,
                                        int span, int first_token, int end_token) {
    const int past = task.taps - 1;
    const int first = span * task.key_size + lane_index();
    const int end = smaller(task.channels, (span + 1) * task.key_size);
    float* history = task.states + sequence.state_offset + task.history_offset;
    const auto input = [&](int token, int channel) {
      if (token >= 0) {
        return task.inputs[(sequence.first_row + token) * task.input_stride + channel];
      }
      return sequence.is_first != 0 ? 0 : history[(token + past) * task.channels + channel];
    };
    for (int token = first_token; token < end_token; ++token) {
      float* outputs = task.convolved + (sequence.first_row + token) * task.convolved_stride;
      float squares = 0;
      DYNO_UNROLL_BY(2)
      for (int channel = first; channel < end; channel += kLanes) {
        float sum = 0;
        DYNO_UNROLL_BY(4)
        for (int tap = 0; tap <= past; ++tap) {
          sum += task.weights[tap * task.channels + channel] * input(token - past + tap, channel);
        }
        sum *= sigmoid(sum);
        outputs[channel] = sum;
        squares += sum * sum;
      }
      if (span >= 2 * task.key_heads) continue;
      const float factor = 1 / sqrtf(sum_over_lanes(squares) + task.length_epsilon);
      for (int channel = first; channel < end; channel += kLanes) outputs[channel] *= factor;
    }
    if (first_token > 0) return;
    for (int channel = first; channel < end; channel += kLanes) {
      for (int tap = 0; tap < past; ++tap) {
        history[tap * task.channels + channel] = input(sequence.tokens - past + tap, channel);
      }
    }
  }

  // All the threads of a run of tokens share its decays and strengths.
  DYNO_DEVICE static void prepare_gates(const Arguments& task, int64_t row) {
    const int decays = task.value_heads * task.decays_per_head;
    float* gates = task.gates + row * task.gate_stride;
    for (int index = block_index().x * kThreads + thread_index(); index < decays;
         index += grid_size().x * kThreads) {
      const float sum =
          task.decay_inputs[row * task.decay_stride + index] + task.decay_biases[index];
      const float softplus = sum > 50 ? sum : log1pf(expf(sum));
      gates[index] = expf(task.decay_rates[index / task.decays_per_head] * softplus);
      if (index >= task.value_heads) continue;
      gates[decays + index] = sigmoid(task.strength_inputs[row * task.strength_stride + index]);
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const RecurrentEntry sequence = recurrent_entry(task);
    const int first = block_index().y * kRun;
    const int end = smaller(first + kRun, sequence.tokens);
    convolve_span(task, sequence, block_index().x * kWarps + warp_index(), first, end);
    if (task.gates == nullptr) return;
    for (int token = first; token < end; ++token) prepare_gates(task, sequence.first_row + token);
  }
};

// `Lanes` lanes hold one row of a state in registers, and go through the tokens in order. With
// eight lanes, the one reduction that the next token must wait for is three shuffles.
template <int Lanes, int Quads>
struct DeltaRule : KernelBody<DeltaArguments, 128> {
  static constexpr int kSharedBytes = 0;

  // A lane's share of a row of keys. Places past the row's end are zero.
  struct Row {
    Floats quads[Quads] = {};

    DYNO_DEVICE static int first_of(int quad) { return 4 * (quad * Lanes + lane_index() % Lanes); }

    DYNO_DEVICE void load(const float* values, int size) {
      DYNO_UNROLL
      for (int quad = 0; quad < Quads; ++quad) {
        if (first_of(quad) < size) {
          quads[quad] = *reinterpret_cast<const Floats*>(values + first_of(quad));
        }
      }
    }

    DYNO_DEVICE void store(float* values, int size) const {
      DYNO_UNROLL
      for (int quad = 0; quad < Quads; ++quad) {
        if (first_of(quad) < size) {
          *reinterpret_cast<Floats*>(values + first_of(quad)) = quads[quad];
        }
      }
    }

    DYNO_DEVICE float& operator[](int index) { return quads[index / 4].at[index % 4]; }

    DYNO_DEVICE float dot(const Row& other) const {
      float sums[4] = {};
      DYNO_UNROLL
      for (int index = 0; index < 4 * Quads; ++index) {
        sums[index % 4] += quads[index / 4].at[index % 4] * other.quads[index / 4].at[index % 4];
      }
      return sum_over_lanes<Lanes>((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
  };

  struct Token {
    Row query;
    Row key;
    float value = 0;
    float decay = 0;
    float strength = 0;
  };

  DYNO_DEVICE static void run(const DeltaArguments& task) {
    begin_short_kernel();
    const RecurrentEntry sequence = recurrent_entry(task);
    const int size = task.key_size;
    const int column = (block_index().x * DeltaRule::kThreads + thread_index()) / Lanes;
    const int head = column / task.value_size;
    const int key_width = task.key_heads * size;
    const int first_key = head % task.key_heads * size;
    const int decays = task.value_heads * task.decays_per_head;
    const auto gates_of = [&](int64_t row) { return task.gates + row * task.gate_stride; };
    const auto load = [&](int64_t row, Token& token) {
      const float* inputs = task.convolved + row * task.convolved_stride;
      token.query.load(inputs + first_key, size);
      token.key.load(inputs + key_width + first_key, size);
      token.value = inputs[2 * key_width + column];
      token.decay = task.decays_per_head == 1 ? gates_of(row)[head] : 1;
      token.strength = gates_of(row)[decays + head];
    };
    float* stored = task.states + sequence.state_offset + int64_t{column} * size;
    Row state;
    if (sequence.is_first == 0) state.load(stored, size);
    const int last = sequence.first_row + sequence.tokens - 1;
    Token next;
    load(sequence.first_row, next);
    DYNO_UNROLL_BY(2)
    for (int row = sequence.first_row; row <= last; ++row) {
      Token token = next;
      load(smaller(row + 1, last), next);
      if (task.decays_per_head > 1) {
        Row own;
        own.load(gates_of(row) + head * size, size);
        DYNO_UNROLL
        for (int index = 0; index < 4 * Quads; ++index) state[index] *= own[index];
      }
      const float delta = token.strength * (token.value - token.decay * state.dot(token.key));
      DYNO_UNROLL
      for (int index = 0; index < 4 * Quads; ++index) {
        state[index] = token.decay * state[index] + delta * token.key[index];
      }
      const float output = task.scale * state.dot(token.query);
      if (lane_index() % Lanes == 0) task.outputs[row * task.output_stride + column] = output;
    }
    state.store(stored, size);
  }
};

// One warp takes each head of each token.
struct NormalizeGated : KernelBody<GatedNormArguments, 128> {
  static constexpr int kSharedBytes = 0;

  DYNO_DEVICE static void run(const Arguments& task) {
    begin_short_kernel();
    const int64_t row = block_index().x;
    const int head = block_index().y * kWarps + warp_index();
    if (head >= task.heads) return;
    const int first = head * task.head_size;
    const float* inputs = task.inputs + row * task.input_stride + first;
    const Normalizer<kLanes> normalized(task.norm, inputs, task.head_size, lane_index(),
                                        [](float value) { return sum_over_lanes(value); });
    for (int index = lane_index(); index < task.head_size; index += kLanes) {
      const float value = gated(task.gates[row * task.gate_stride + first + index],
                                normalized(inputs, index), GateActivation::kSilu);
      task.outputs[row * task.output_stride + first + index] = value;
      if (task.bytes.packets != nullptr) write_bytes<1>(task.bytes, row, first + index, {{value}});
    }
  }
};

}  // namespace dyno::cuda
