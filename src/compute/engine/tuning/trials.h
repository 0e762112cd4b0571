#pragma once

#include "compute/engine/tuning/target.h"
#include "model/cost/kernel_case.h"

namespace dyno {

// The kernel case that stands for a request: all of it or, where one call would take more than a
// few milliseconds, a part that gives each thread the same kind of work.
KernelCase trial_shape(const Request& request, int threads);

// On random weights, on a device of its own that lives as long as the trial.
Trial make_trial(const TuningTarget& target, const Request& request, Breadth breadth);

}  // namespace dyno
