#pragma once

#include "runtimes/service/provider.h"

namespace dyno::cuda {

// Makes the provider that runs our engine on the named GPU, or on the first if the name is empty.
// Throws Unavailable if there is no such GPU.
std::unique_ptr<Provider> make_cuda_provider(const std::string& name);

}  // namespace dyno::cuda
