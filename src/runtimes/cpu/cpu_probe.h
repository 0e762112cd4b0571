#pragma once

#include <vector>

#include "hardware/survey.h"
#include "results/result.h"

namespace dyno {

// Measures the read bandwidth at several thread counts, and the peak arithmetic of all usable
// threads. It always uses the best instruction set, whatever our kernels are told to use, because
// these figures are the machine's roofline.
std::vector<Result> probe_cpu(const Machine& machine, int64_t max_buffer_bytes);

}  // namespace dyno
