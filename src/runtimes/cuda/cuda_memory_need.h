#pragma once

#include "compute/engine/cuda/gpus.h"
#include "protocol/messages.h"

namespace dyno::cuda {

// Returns about how much of the GPU's memory a model will take: its packed weights, its caches, the
// activations of a batch, and the matmuls' workspace.
int64_t needed_gpu_bytes(const protocol::Load& request, const GpuFacts& gpu);

}  // namespace dyno::cuda
