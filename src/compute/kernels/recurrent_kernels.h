#pragma once

#include <cstdint>

namespace dyno {

struct RecurrentKernels {};

}  // namespace dyno
