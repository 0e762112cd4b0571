#pragma once

#include "commands/report/reported_run.h"
#include "measure/invocation.h"
#include "results/run.h"
#include "store/result_store.h"

namespace dyno {

// Loads the latest run of each command, and throws if there are no runs.
std::vector<Run> latest_run_of_each_command(ResultStore& store);

// Adds what the database, the fingerprint and the models' headers say about these runs. What cannot
// be had is left out, and nothing is measured or downloaded.
Report gather_report(std::vector<Run> runs, Invocation& invocation);

}  // namespace dyno
