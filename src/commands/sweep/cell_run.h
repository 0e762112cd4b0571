#pragma once

#include <vector>

#include "commands/sweep/cell_log.h"
#include "commands/sweep/environment.h"
#include "hardware/survey.h"
#include "measure/invocation.h"

// The two ways to run a cell. Each writes the cell's log, and gives a result for each of its tests:
// a speed, or the reason why there is none.
namespace dyno::sweep {

// Runs one llama-bench process, which repeats the tests itself.
std::vector<Result> run_llama_bench_cell(const Cell& cell, const PreparedEnvironment& environment,
                                         CellLog& log);

// Runs any other backend in bench's rounds. Its latencies and evaluations are results too.
std::vector<Result> run_backend_cell(const Cell& cell, const PreparedEnvironment& environment,
                                     const Machine& machine, CellLog& log, Invocation& invocation);

}  // namespace dyno::sweep
