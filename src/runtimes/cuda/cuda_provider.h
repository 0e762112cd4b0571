#pragma once

#include "runtimes/service/provider.h"

namespace dyno::cuda {

// Our engine on the GPU of this name, or else on the first. Throws Unavailable.
std::unique_ptr<Provider> make_cuda_provider(const std::string& name);

}  // namespace dyno::cuda
