#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "compute/kernels/row_kernels.h"

// Kernels on one row of activations.
namespace dyno::simd {

template <class Isa>
class Rows {
  using Floats = typename Isa::Floats;
  static constexpr int kLanes = Isa::kLanes;

  // target[i] = combine(left[i], right[i])
  template <class Combine>
  DYNO_INLINE static void transform(const float* left, const float* right, int size, float* target,
                                    Combine combine) {
    int first = 0;
    for (; first + kLanes <= size; first += kLanes) {
      store(target + first, combine(load<Floats>(left + first), load<Floats>(right + first)));
    }
    if (const int rest = size - first; rest > 0) {
      store_some<Isa>(
          target + first,
          combine(load_some<Isa>(left + first, rest), load_some<Isa>(right + first, rest)), rest);
    }
  }

  // Returns the mean of term(values[i]).
  template <class Term>
  DYNO_INLINE static float mean_of(const float* values, int size, Term term) {
    Floats sums[4] = {};  // Four chains hide the latency of addition.
    int first = 0;
    for (; first + 4 * kLanes <= size; first += 4 * kLanes) {
      DYNO_UNROLL
      for (int chain = 0; chain < 4; ++chain) {
        sums[chain] += term(load<Floats>(values + first + chain * kLanes));
      }
    }
    for (; first < size; first += kLanes) {
      const Floats terms = term(load_some<Isa>(values + first, size - first));
      sums[0] += lane_numbers<Isa>() < size - first ? terms : Floats{};
    }
    return Isa::sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]) / static_cast<float>(size);
  }

  static void rms_norm(const float* input, const float* weights, int size, float epsilon,
                       float* output) {
    const float power = mean_of(input, size, [](Floats values) { return values * values; });
    const float factor = 1 / __builtin_sqrtf(power + epsilon);
    transform(input, weights, size, output,
              [&](Floats values, Floats scales) { return values * factor * scales; });
  }

  // The variance takes a second pass. Computed from the mean of squares, it would be swamped by a
  // large mean.
  static void layer_norm(const float* input, const float* weights, const float* biases, int size,
                         float epsilon, float* output) {
    const float mean = mean_of(input, size, [](Floats values) { return values; });
    const float variance =
        mean_of(input, size, [&](Floats values) { return (values - mean) * (values - mean); });
    const float factor = 1 / __builtin_sqrtf(variance + epsilon);
    const auto write = [&](int first, int count) {
      const Floats scaled = (load_some<Isa>(input + first, count) - mean) * factor;
      store_some<Isa>(
          output + first,
          scaled * load_some<Isa>(weights + first, count) + load_some<Isa>(biases + first, count),
          count);
    };
    int first = 0;
    for (; first + kLanes <= size; first += kLanes) write(first, kLanes);
    if (first < size) write(first, size - first);
  }

  // The compiler vectorizes this for either stride.
  template <int Stride>
  DYNO_INLINE static void rotate(float* head, int distance, const float* __restrict angles,
                                 int pairs) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const float real = head[Stride * pair];
      const float imaginary = head[Stride * pair + distance];
      head[Stride * pair] = real * angles[pair] - imaginary * angles[pairs + pair];
      head[Stride * pair + distance] = real * angles[pairs + pair] + imaginary * angles[pair];
    }
  }

  static void rope(float* head, const float* angles, int pairs, RopePairing pairing) {
    if (pairing == RopePairing::kAdjacent) return rotate<2>(head, 1, angles, pairs);
    rotate<1>(head, pairs, angles, pairs);
  }

  // value * sigmoid(argument)
  DYNO_INLINE static Floats times_sigmoid(Floats value, Floats argument) {
    return value / (1.0F + power_of_two<Isa>(smaller(argument * -kLog2OfE, splat<Floats>(64.0F))));
  }

  static void gate(float* gates, const float* ups, int size, GateActivation activation) {
    if (activation == GateActivation::kSilu) {
      return transform(gates, ups, size, gates,
                       [](Floats value, Floats up) { return times_sigmoid(value, value) * up; });
    }
    if (activation == GateActivation::kClampedSwiglu) {
      return transform(gates, ups, size, gates, [](Floats value, Floats up) {
        const auto limit = splat<Floats>(kSwigluLimit);
        const Floats limited = smaller(value, limit);
        return times_sigmoid(limited, kSwigluSlope * limited) *
               (larger(smaller(up, limit), -limit) + 1.0F);
      });
    }
    // (1 + tanh(y)) / 2 is sigmoid(2y), and 1.5957691 is 2 * sqrt(2 / pi).
    transform(gates, ups, size, gates, [](Floats value, Floats up) {
      return times_sigmoid(value, 1.5957691F * value * (1.0F + 0.044715F * value * value)) * up;
    });
  }

  static void add_scaled(float* sums, const float* values, float factor, int size) {
    transform(sums, values, size, sums,
              [&](Floats sum, Floats value) { return sum + factor * value; });
  }

  static void scale(float* values, float factor, int size) {
    transform(values, values, size, values,
              [&](Floats value, Floats /*same*/) { return factor * value; });
  }

  static void sigmoid_gate(float* values, const float* gates, int size) {
    transform(values, gates, size, values,
              [](Floats value, Floats argument) { return times_sigmoid(value, argument); });
  }

  // tanh(y) is 2 * sigmoid(2y) - 1.
  static void soft_cap(const float* input, float cap, int size, float* output) {
    const float slope = 2 / cap;
    transform(input, input, size, output, [&](Floats value, Floats /*same*/) {
      return times_sigmoid(splat<Floats>(2 * cap), value * slope) - cap;
    });
  }

 public:
  static constexpr RowKernels kKernels{rms_norm,   layer_norm, rope,         gate,
                                       add_scaled, scale,      sigmoid_gate, soft_cap};
};

}  // namespace dyno::simd
