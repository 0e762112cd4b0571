#pragma once

#include "compute/engine/cuda/gpus.h"
#include "compute/kernels/cuda/kernels.h"
#include "results/result.h"

namespace dyno::cuda {

// Each sample then takes a millisecond or so on the fastest GPUs.
struct ProbeSizes {
  int samples = 30;
  int rounds = ProbeArguments::kMostRounds;
  int blocks = 32;  // For each multiprocessor.
  int square = 8192;
  double settling_seconds = 0.25;  // For the clocks to rise, before each test.
};

// Read bandwidth, then the fp32 and fp16 peaks of the ordinary units, then fp16 on the tensor
// cores.
std::vector<Result> probe_gpu(const GpuFacts& gpu, int64_t most_buffer_bytes,
                              const ProbeSizes& sizes = {});

}  // namespace dyno::cuda
