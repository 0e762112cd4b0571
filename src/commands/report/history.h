#pragma once

#include "commands/report/reported_run.h"

namespace dyno {

// For each test of `shown` that has run more than once on its machine. `stored` is oldest first.
std::vector<History> histories_of(const std::vector<ReportedRun>& shown,
                                  const std::vector<Run>& stored);

}  // namespace dyno
