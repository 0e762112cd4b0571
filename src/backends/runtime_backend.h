#pragma once

#include "backends/backend.h"

namespace dyno {

// The backend that runs the best installed runtime of this kind.
std::unique_ptr<Backend> make_runtime_backend(const std::string& kind);

}  // namespace dyno
