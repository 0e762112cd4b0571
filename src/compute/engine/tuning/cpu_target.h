#pragma once

#include "compute/engine/tuning/target.h"
#include "hardware/survey.h"

namespace dyno {

TuningTarget make_cpu_target(const KernelSet& kernels, const Machine& machine, int threads);

}  // namespace dyno
