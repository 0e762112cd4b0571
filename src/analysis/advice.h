#pragma once

#include <vector>

#include "results/advice.h"
#include "results/run.h"

namespace dyno {

// Says, for each backend of a `bench` run, which roof of the roofline binds it, what keeps it from
// that roof, and how to fix that. It reads only the run, so a stored run gives the same advice.
std::vector<Advice> advise(const Run& run);

}  // namespace dyno
