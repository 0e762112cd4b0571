#pragma once

#include "compute/kernels/recurrent_kernels.h"

namespace dyno::reference {

inline constexpr RecurrentKernels kRecurrentKernels{};

}  // namespace dyno::reference
