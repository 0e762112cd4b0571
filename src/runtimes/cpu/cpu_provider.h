#pragma once

#include "runtimes/service/provider.h"

namespace dyno {

// Makes the provider that runs our engine on the CPU with these kernels.
std::unique_ptr<Provider> make_cpu_provider(const KernelSet& kernels);

}  // namespace dyno
