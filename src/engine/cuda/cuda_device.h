#pragma once

#include "engine/cases/device_case.h"
#include "engine/cuda/gpus.h"
#include "engine/tuning/target.h"

namespace dyno::cuda {

// On the GPU that was last selected. The host's `threads` only pack weights.
std::unique_ptr<Device> make_cuda_device(const GpuFacts& gpu, int threads);

CaseAllowances allowances_of(const GpuFacts& gpu);

TuningTarget make_cuda_target(const GpuFacts& gpu, int threads);

}  // namespace dyno::cuda
