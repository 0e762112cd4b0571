#pragma once

#include <vector>

#include "compute/kernels/kernel_set.h"

namespace dyno {

// Returns the kernel sets that this processor can run, fastest first. The last is the reference.
std::vector<const KernelSet*> available_kernel_sets();

// Returns the fastest kernel set, or the one that LLM_DYNO_ISA names.
const KernelSet& selected_kernel_set();

}  // namespace dyno
