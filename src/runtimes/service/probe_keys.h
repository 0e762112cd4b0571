#pragma once

#include <cstdint>

#include "results/properties.h"

namespace dyno::setting_key {

// A GPU's arithmetic peak is measured with a square GEMM, whose M, N and K this gives.
inline constexpr Key<int64_t> kSquare{"square"};

}  // namespace dyno::setting_key
