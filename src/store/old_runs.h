#pragma once

#include "results/result.h"

namespace dyno {

// Before each sample was checked for load, a run was checked as a whole, and only if all of its
// backends were our own child processes on the CPU. Records that check on the speeds of such a run.
// `run` must hold its speeds and its peak memories, failed ones included.
void record_whole_run_load_check(Run& run);

}  // namespace dyno
