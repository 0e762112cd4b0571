#pragma once

#include "commands/report/reported_run.h"
#include "results/run.h"

namespace dyno {

// Gives a history for each test in `shown` that has run more than once on its machine. `stored`
// must have the oldest run first.
std::vector<History> histories_of(const std::vector<ReportedRun>& shown,
                                  const std::vector<Run>& stored);

}  // namespace dyno
