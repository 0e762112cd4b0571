#pragma once

#include "commands/sweep/cells.h"

namespace dyno::sweep {

// Reads a cell's results from a complete log that has no record, such as one that a shell script
// wrote. Gives none if there is no such log, or if its columns show other settings.
std::vector<Result> adopted_results(const Cell& cell, const Path& folder);

}  // namespace dyno::sweep
