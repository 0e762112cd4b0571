#pragma once

#include "kernels/kernel_set.h"

namespace dyno {

// Answers the host's requests, a JSON line each, until standard input ends, and returns the exit
// code. `choose_kernels` may throw, which fails the request that needed them.
int serve_cpu_requests(const KernelSet& (*choose_kernels)());

}  // namespace dyno
