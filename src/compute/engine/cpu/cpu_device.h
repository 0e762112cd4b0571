#pragma once

#include <memory>
#include <vector>

#include "compute/engine/device.h"

namespace dyno {

// The calling thread is one of the `threads`, and is pinned to cpus[0] while the device lives.
std::unique_ptr<Device> make_cpu_device(const KernelSet& kernels, int threads,
                                        const std::vector<int>& cpus);

}  // namespace dyno
