#pragma once

#include <vector>

#include "hardware/survey.h"
#include "results/result.h"

namespace dyno {

// Read bandwidth for a range of thread counts, and the arithmetic peaks of all usable threads.
// Always on the best instruction set: these are the machine's ceilings, not ours.
std::vector<Result> probe_cpu(const Machine& machine, int64_t most_buffer_bytes);

}  // namespace dyno
