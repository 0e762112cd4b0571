#pragma once

#include <memory>
#include <vector>

#include "compute/engine/device.h"
#include "compute/threads/thread_pool.h"

namespace dyno {

// The calling thread is one of the `threads`, and is pinned to a site while the device lives.
std::unique_ptr<Device> make_cpu_device(const KernelSet& kernels, int threads,
                                        const std::vector<ThreadSite>& sites,
                                        ThreadPool::Simulator simulator = {});

}  // namespace dyno
