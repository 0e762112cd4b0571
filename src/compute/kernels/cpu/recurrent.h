#pragma once

#include "compute/kernels/cpu/vectors.h"
#include "compute/kernels/recurrent_kernels.h"

namespace dyno::simd {

template <class Isa>
struct Recurrent {
  static constexpr RecurrentKernels kKernels{};
};

}  // namespace dyno::simd
