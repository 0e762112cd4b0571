#pragma once

#include "backends/backend.h"
#include "protocol/manifest.h"

namespace dyno {

// The backend that runs the best installed runtime of this kind.
std::unique_ptr<Backend> make_runtime_backend(const std::string& kind);

// The backend that runs this very runtime.
std::unique_ptr<Backend> make_runtime_backend(const Manifest& manifest);

}  // namespace dyno
