#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "model/quant/tensor_type.h"

namespace dyno::simd {

template <class Isa, TensorType Type>
struct FloatValues {
  static constexpr int kBytes = Type == TensorType::kF32 ? 4 : 2 - (Type == TensorType::kF8_E4M3);

  DYNO_INLINE static typename Isa::Floats load_vector(const uint8_t* source) {
    if constexpr (Type == TensorType::kF32) return load<typename Isa::Floats>(source);
    if constexpr (Type == TensorType::kF16) return Isa::load_halves(source);
    if constexpr (Type == TensorType::kF8_E4M3) {
      // An E4M3 number is 256 times the F16 number that has the same sign and, from bit 13 down,
      // the same other bits.
      const typename Isa::Shorts halves = Isa::load_bytes_as_shorts(source) << 7 & 0xbf80;
      return Isa::load_halves(&halves) * 256.0F;
    }
    return typename Isa::Floats(Isa::load_shorts(source) << 16);
  }
};

template <class Isa>
DYNO_INLINE typename Isa::Shorts round_to_bfloats(typename Isa::Floats values) {
  const auto bits = typename Isa::Words(values);
  return __builtin_convertvector((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16, typename Isa::Shorts);
}

}  // namespace dyno::simd
