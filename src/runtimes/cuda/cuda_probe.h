#pragma once

#include "compute/engine/cuda/gpus.h"
#include "compute/kernels/cuda/kernels.h"
#include "results/result.h"

namespace dyno::cuda {

// With these sizes, each sample takes a millisecond or so on the fastest GPUs.
struct ProbeSizes {
  int samples = 30;
  int rounds = ProbeArguments::kMaxRounds;
  int blocks = 32;                 // This many thread blocks are launched for each SM.
  int square = 8192;               // This is M, N and K of the tensor-core GEMM.
  double settling_seconds = 0.25;  // Each test first runs this long, for the clocks to rise.
};

// Measures read bandwidth, the FP32 and FP16 peaks of the CUDA cores, and FP16 and int8 on the
// tensor cores.
std::vector<Result> probe_gpu(const GpuFacts& gpu, int64_t max_buffer_bytes,
                              const ProbeSizes& sizes = {});

}  // namespace dyno::cuda
