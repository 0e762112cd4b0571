// The reference kernels are scalar, sum in double precision, and read weights in the GGUF layout.
// They define what the SIMD kernels must compute, and run where none of those can.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>
#include <utility>

#include "compute/kernels/kernel_set.h"
#include "compute/kernels/reference/strided_attention.h"
#include "model/quant/quantize.h"

namespace dyno {
namespace {

template <TensorType Type>
struct Matrix {
  static int64_t tile_bytes(int columns) { return kTileRows * stored_bytes(Type, columns); }

  static void pack_tile(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    std::memcpy(packed, stored, static_cast<size_t>(rows * stored_bytes(Type, columns)));
  }

  static void multiply(const MatmulTask& task) {
    constexpr int kSlab = kMatmulScratchBytes / sizeof(float);
    auto* weights = reinterpret_cast<float*>(task.scratch);
    for (int row = 0; row < task.rows; ++row) {
      for (int first = 0; first < task.columns; first += kSlab) {
        const int count = std::min(kSlab, task.columns - first);
        dequantize(Type, task.weights + stored_bytes(Type, int64_t{row} * task.columns + first),
                   {weights, weights + count});
        for (int token = 0; token < task.tokens; ++token) {
          const float* input = reinterpret_cast<const float*>(task.inputs[token]) + first;
          float& output = task.outputs[token * task.output_stride + row];
          double sum = task.accumulate || first > 0 ? output : 0;
          for (int column = 0; column < count; ++column) {
            sum += double{weights[column]} * input[column];
          }
          output = static_cast<float>(sum);
        }
      }
    }
  }
};

int64_t input_bytes(int columns) {
  return stored_bytes(TensorType::kF32, columns);
}

void prepare_input(const float* values, int columns, uint8_t* prepared) {
  std::memcpy(prepared, values, columns * sizeof(float));
}

// The cache holds, for each position, its key and then its value.
template <TensorType Type>
struct Attention {
  static int64_t block_bytes(int head_size) {
    return stored_bytes(Type, head_size) * 2 * kCacheBlockPositions;
  }

  static void store(const float* key, const float* value, int head_size, int position,
                    uint8_t* cache) {
    const int64_t row_bytes = stored_bytes(Type, head_size);
    quantize(Type, {key, key + head_size}, cache + row_bytes * 2 * position);
    quantize(Type, {value, value + head_size}, cache + row_bytes * (2 * position + 1));
  }

  static int64_t scratch_bytes(int /*tokens_times_heads*/, int head_size) {
    return head_size * int64_t{sizeof(double) + sizeof(float)};
  }

  // Returns log2 of the softmax's denominator.
  static double attend_one(const AttentionTask& task, const float* query, int own_position,
                           double sink, float* output) {
    const int size = task.head_size;
    const int begin = std::max(task.begin, task.window == 0 ? 0 : own_position + 1 - task.window);
    const int end = std::min(task.end, own_position + 1);
    const int64_t row_bytes = stored_bytes(Type, size);
    auto* sums = reinterpret_cast<double*>(task.scratch);
    const std::span<float> row(reinterpret_cast<float*>(sums + size), static_cast<size_t>(size));
    const auto key_at = [&](int position) {
      const int block = position / kCacheBlockPositions;
      const int64_t page = task.pages == nullptr ? block : task.pages[block];
      return task.cache + page * block_bytes(size) +
             position % kCacheBlockPositions * 2 * row_bytes;
    };
    const auto score = [&](int position) {
      dequantize(Type, key_at(position), row);
      double matmul = 0;
      for (int index = 0; index < size; ++index) matmul += double{query[index]} * row[index];
      return matmul * task.scale;
    };
    double largest = sink;
    for (int position = begin; position < end; ++position) {
      largest = std::max(largest, score(position));
    }
    std::fill_n(sums, size, 0.0);
    double total = task.sinks == nullptr ? 0 : std::exp(sink - largest);
    for (int position = begin; position < end; ++position) {
      const double weight = std::exp(score(position) - largest);
      total += weight;
      dequantize(Type, key_at(position) + row_bytes, row);
      for (int index = 0; index < size; ++index) sums[index] += weight * row[index];
    }
    for (int index = 0; index < size; ++index) {
      output[index] = total == 0 ? 0 : static_cast<float>(sums[index] / total);
    }
    return largest * std::numbers::log2e + std::log2(total);
  }

  static void attend(const AttentionTask& task) {
    for (int token = 0; token < task.tokens; ++token) {
      for (int head = 0; head < task.heads; ++head) {
        const int64_t offset = int64_t{head} * task.head_size;
        const double log2_sum = attend_one(task, task.queries + token * task.query_stride + offset,
                                           task.first_position + token,
                                           task.sinks == nullptr ? -HUGE_VAL : task.sinks[head],
                                           task.outputs + token * task.output_stride + offset);
        if (task.log2_sums != nullptr) {
          task.log2_sums[token * task.heads + head] = static_cast<float>(log2_sum);
        }
      }
    }
  }
};

constexpr MatmulTiling kIgnoredTiling{0, 0, kSlabColumnStep, 1};

template <size_t Index = 0>
const MatrixKernels* find_matrix(TensorType type) {
  if constexpr (Index == std::size(kWeightTypes)) {
    return nullptr;
  } else {
    using Kernels = Matrix<kWeightTypes[Index]>;
    static constexpr MatrixKernels kKernels{Kernels::tile_bytes,
                                            Kernels::pack_tile,
                                            input_bytes,
                                            prepare_input,
                                            Kernels::multiply,
                                            kIgnoredTiling,
                                            1};
    return type == kWeightTypes[Index] ? &kKernels : find_matrix<Index + 1>(type);
  }
}

template <size_t Index = 0>
const AttentionKernels* find_attention(TensorType type) {
  if constexpr (Index == std::size(kCacheTypes)) {
    return nullptr;
  } else {
    using Kernels = Attention<kCacheTypes[Index]>;
    static constexpr AttentionKernels kKernels{Kernels::block_bytes, Kernels::store,
                                               Kernels::scratch_bytes, Kernels::attend};
    return type == kCacheTypes[Index] ? &kKernels : find_attention<Index + 1>(type);
  }
}

void rms_norm(const float* input, const float* weights, int size, float epsilon, float* output) {
  double squares = 0;
  for (int index = 0; index < size; ++index) squares += double{input[index]} * input[index];
  const double factor = 1 / std::sqrt(squares / size + epsilon);
  for (int index = 0; index < size; ++index) {
    output[index] = static_cast<float>(input[index] * factor * weights[index]);
  }
}

void layer_norm(const float* input, const float* weights, const float* biases, int size,
                float epsilon, float* output) {
  const double mean = std::accumulate(input, input + size, 0.0) / size;
  double squares = 0;
  for (int index = 0; index < size; ++index) squares += std::pow(input[index] - mean, 2);
  const double factor = 1 / std::sqrt(squares / size + epsilon);
  for (int index = 0; index < size; ++index) {
    output[index] =
        static_cast<float>((input[index] - mean) * factor * weights[index] + biases[index]);
  }
}

void rope(float* head, const float* angles, int pairs, RopePairing pairing) {
  for (int pair = 0; pair < pairs; ++pair) {
    const int first = pairing == RopePairing::kAdjacent ? 2 * pair : pair;
    const int second = pairing == RopePairing::kAdjacent ? first + 1 : first + pairs;
    const double real = head[first];
    const double imaginary = head[second];
    head[first] = static_cast<float>(real * angles[pair] - imaginary * angles[pairs + pair]);
    head[second] = static_cast<float>(real * angles[pairs + pair] + imaginary * angles[pair]);
  }
}

void gate(float* gates, const float* ups, int size, GateActivation activation) {
  for (int index = 0; index < size; ++index) {
    if (activation == GateActivation::kClampedSwiglu) {
      const double limited = std::min(gates[index], kSwigluLimit);
      gates[index] = static_cast<float>(limited / (1 + std::exp(-kSwigluSlope * limited)) *
                                        (std::clamp(ups[index], -kSwigluLimit, kSwigluLimit) + 1));
      continue;
    }
    const double value = gates[index];
    const double cubic = std::sqrt(2 / std::numbers::pi) * (value + 0.044715 * std::pow(value, 3));
    const double activated = activation == GateActivation::kSilu
                                 ? value / (1 + std::exp(-value))
                                 : value / 2 * (1 + std::tanh(cubic));
    gates[index] = static_cast<float>(activated * ups[index]);
  }
}

void add_scaled(float* sums, const float* values, float factor, int size) {
  for (int index = 0; index < size; ++index) sums[index] += factor * values[index];
}

void multiply_a(const float* lora_a, int rank, int columns, const float* input, float* hidden) {
  for (int64_t index = 0; index < rank; ++index) {
    double sum = 0;
    for (int column = 0; column < columns; ++column) {
      sum += double{lora_a[index * columns + column]} * input[column];
    }
    hidden[index] = static_cast<float>(sum);
  }
}

void accumulate_b(const float* lora_b, int rank, int rows, const float* hidden, float* outputs) {
  for (int64_t row = 0; row < rows; ++row) {
    double sum = outputs[row];
    for (int index = 0; index < rank; ++index) {
      sum += double{lora_b[(row / kTileRows * rank + index) * kTileRows + row % kTileRows]} *
             hidden[index];
    }
    outputs[row] = static_cast<float>(sum);
  }
}

uint32_t read_words(const uint32_t* words, int64_t count, int /*pattern*/) {
  uint32_t sum = 0;
  for (int64_t index = 0; index < count; ++index) sum += words[index];
  return sum;
}

template <class Number>
int64_t count_multiply_adds(int rounds) {
  const volatile Number one = 1;  // Unknown to the compiler, which would otherwise fold the loop.
  std::array<Number, 32> factors{};
  for (Number& factor : factors) factor = one;
  std::array<Number, 32> sums{};
  for (int round = 0; round < rounds; ++round) {
    const Number other = one;
    for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += factors[lane] * other;
  }
  int64_t total = 0;
  for (const Number sum : sums) total += static_cast<int64_t>(sum);
  return total;
}

}  // namespace

constinit const KernelSet kReferenceKernels{
    "reference",
    find_matrix<>,
    find_attention<>,
    reference::StridedAttention::kKernels,
    {rms_norm, layer_norm, rope, gate, add_scaled},
    {multiply_a, accumulate_b},
    {read_words, count_multiply_adds<float>, count_multiply_adds<int32_t>}};

}  // namespace dyno
