#pragma once

#include "compute/engine/cases/device_case.h"
#include "compute/engine/cuda/gpus.h"
#include "compute/engine/tuning/target.h"

namespace dyno::cuda {

// The device runs on the GPU that select_gpu chose last. The host's `threads` only pack weights.
std::unique_ptr<Device> make_cuda_device(const GpuFacts& gpu, int threads);

CaseAllowances allowances_of(const GpuFacts& gpu);

TuningTarget make_cuda_target(const GpuFacts& gpu, int threads);

}  // namespace dyno::cuda
