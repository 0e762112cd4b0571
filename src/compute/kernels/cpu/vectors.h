#pragma once

#include <cstdint>

// The kernels in this folder are templates over `Isa`, a thin layer over one instruction set
// (avx2.h, avx512.h, neon.h). Arithmetic is written with the compiler's vector operators, and a
// layer adds what those cannot express.
//
// Each layer's file is compiled with its own flags. Everything here is therefore a template on
// `Isa`, which is local to that file, or is always inlined, and none of it calls the standard
// library's templates: the linker keeps one copy of those, and might keep the AVX-512 one.

#define DYNO_INLINE [[gnu::always_inline]] inline
// Use this on loops over a register tile, whose arrays stay in registers only when fully unrolled.
#define DYNO_UNROLL _Pragma("GCC unroll 16")

namespace dyno::simd {

template <class Value>
DYNO_INLINE Value load(const void* source) {
  Value value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class Value>
DYNO_INLINE void store(void* target, Value value) {
  __builtin_memcpy(target, &value, sizeof value);
}

// Subtracting zero, unlike adding it, changes no float, so this compiles to one broadcast.
template <class Vector, class Scalar>
DYNO_INLINE Vector splat(Scalar value) {
  return value - Vector{};
}

template <class Value>
DYNO_INLINE constexpr Value smaller(Value left, Value right) {
  return left < right ? left : right;
}

template <class Value>
DYNO_INLINE constexpr Value larger(Value left, Value right) {
  return left > right ? left : right;
}

template <class Isa, class Integers>
DYNO_INLINE typename Isa::Floats to_floats(Integers integers) {
  return __builtin_convertvector(typename Isa::Integers(integers), typename Isa::Floats);
}

// Loads `count` floats, at most a vector's worth, and zeroes the rest.
template <class Isa>
DYNO_INLINE typename Isa::Floats load_some(const float* source, int count) {
  if (count >= Isa::kLanes) return load<typename Isa::Floats>(source);
  typename Isa::Floats values{};
  __builtin_memcpy(&values, source, count * sizeof(float));
  return values;
}

template <class Isa>
DYNO_INLINE void store_some(float* target, typename Isa::Floats values, int count) {
  if (count >= Isa::kLanes) {
    store(target, values);
  } else {
    const typename Isa::Floats copy = values;  // Only the copy is forced out of its register.
    __builtin_memcpy(target, &copy, count * sizeof(float));
  }
}

template <class Isa>
DYNO_INLINE typename Isa::Integers lane_numbers() {
  constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<typename Isa::Integers>(kNumbers);
}

template <class Isa, int Count>
DYNO_INLINE float largest_magnitude(const float* values) {
  typename Isa::Floats largest{};
  for (int first = 0; first < Count; first += Isa::kLanes) {
    largest = larger(largest,
                     typename Isa::Floats(load<typename Isa::Words>(values + first) & 0x7fffffffU));
  }
  return Isa::largest_lane(largest);
}

// Rounds to signed bytes on a scale where `largest` is 127.
template <class Isa, int Count>
DYNO_INLINE void round_to_bytes(const float* values, float largest, uint8_t* codes) {
  const float inverse = largest > 1e-30F ? 127 / largest : 0;
  for (int first = 0; first < Count; first += Isa::kLanes) {
    Isa::store_rounded_bytes(codes + first, load<typename Isa::Floats>(values + first) * inverse);
  }
}

// Computes 2^x to a relative error of 3e-7. The result is exactly zero below -100, so that
// multiplying by it never gives a denormal.
template <class Isa>
DYNO_INLINE typename Isa::Floats power_of_two(typename Isa::Floats exponent) {
  using Floats = typename Isa::Floats;
  using Words = typename Isa::Words;
  // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the low bits.
  const Floats shifted = exponent + 0x1.8p23F;
  const Floats fraction = exponent - (shifted - 0x1.8p23F);
  Floats series = fraction * 1.5403530e-4F + 1.3333558e-3F;  // Taylor: ln(2)^n / n!
  series = series * fraction + 9.6181291e-3F;
  series = series * fraction + 5.5504109e-2F;
  series = series * fraction + 2.4022651e-1F;
  series = series * fraction + 6.9314718e-1F;
  series = series * fraction + 1.0F;
  return exponent < -100.0F ? Floats{} : Floats(Words(series) + (Words(shifted) << 23));
}

inline constexpr float kLog2OfE = 1.44269504F;

// This distance covers the latency of memory at one core's bandwidth.
inline constexpr int kPrefetchBytes = 2048;

// Prefetches the `Bytes` bytes that start `distance` after `position`.
template <int Bytes>
DYNO_INLINE void prefetch_ahead(const uint8_t* position, int64_t distance = kPrefetchBytes) {
  DYNO_UNROLL
  for (int offset = 0; offset < Bytes; offset += 64) {
    __builtin_prefetch(position + distance + offset);
  }
}

// Calls body(row, column) for every cell of a register tile, fully unrolled.
template <int Rows, int Columns, class Body>
DYNO_INLINE void for_each_cell(Body body) {
  DYNO_UNROLL
  for (int row = 0; row < Rows; ++row) {
    DYNO_UNROLL
    for (int column = 0; column < Columns; ++column) body(row, column);
  }
}

template <int Value>
struct Constant {
  static constexpr int kValue = Value;
};

// Calls `body` with `count`, from 1 to `Max`, as a compile-time constant.
template <int Max, class Body>
DYNO_INLINE void with_constant(int count, Body body) {
  if constexpr (Max > 1) {
    if (count < Max) return with_constant<Max - 1>(count, body);
  }
  body(Constant<Max>{});
}

}  // namespace dyno::simd
