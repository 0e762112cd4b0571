#pragma once

#include "runtimes/service/provider.h"

namespace dyno {

// Our engine on these kernels.
std::unique_ptr<Provider> make_cpu_provider(const KernelSet& kernels);

}  // namespace dyno
