#pragma once

#include "commands/sweep/station.h"

namespace dyno::sweep {

// Runs the cell's program and writes its log. Returns a result for each of its tests: a speed, or
// the cause of there being none.
std::vector<Result> run_cell(const Cell& cell, const Station& station, const Path& log);

// The same for a cell that could not be started.
std::vector<Result> unstarted_results(const Cell& cell, Status status, const std::string& reason);

}  // namespace dyno::sweep
