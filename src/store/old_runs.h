#pragma once

#include "results/run.h"

namespace dyno {

// Some stored runs have no load check on each result. Such a run was checked as a whole, but only
// if all of its backends were our child processes on the CPU. If so, this records the check on its
// results. `run` must hold its speeds and its peak memories, including failed ones.
void record_whole_run_load_check(Run& run);

}  // namespace dyno
