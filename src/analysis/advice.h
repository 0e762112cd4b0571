#pragma once

#include "results/result.h"

namespace dyno {

// For each backend of a `bench` run: which roof binds, and what the run shows to stand between the
// backend and that roof, with its fix. It reads only the run, so a stored one gives the same
// advice.
std::vector<Advice> advise(const Run& run);

}  // namespace dyno
