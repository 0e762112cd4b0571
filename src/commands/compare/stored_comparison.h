#pragma once

#include "results/result.h"
#include "results/run.h"

namespace dyno {

// Makes the run that `compare` prints: the rows that two stored runs share, under their own ids,
// with an unpaired comparison for each, and all that differs between the runs. Throws if none
// match.
Run compare_stored_runs(const Run& baseline, const Run& candidate, double threshold);

}  // namespace dyno
