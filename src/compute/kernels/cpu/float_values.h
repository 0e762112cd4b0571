#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "model/quant/tensor_type.h"

namespace dyno::simd {

template <class Isa, TensorType Type>
struct FloatValues {
  static constexpr int kBytes = Type == TensorType::kF32 ? 4 : 2;

  DYNO_INLINE static typename Isa::Floats load_vector(const uint8_t* source) {
    if constexpr (Type == TensorType::kF32) return load<typename Isa::Floats>(source);
    if constexpr (Type == TensorType::kF16) return Isa::load_halves(source);
    return typename Isa::Floats(Isa::load_shorts(source) << 16);
  }
};

template <class Isa>
DYNO_INLINE typename Isa::Shorts round_to_bfloats(typename Isa::Floats values) {
  const auto bits = typename Isa::Words(values);
  return __builtin_convertvector((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16, typename Isa::Shorts);
}

}  // namespace dyno::simd
