#pragma once

#include "commands/sweep/cells.h"

namespace dyno::sweep {

// The results in a complete log that an earlier script left for this cell. None if there is no such
// log, or its columns show other settings.
std::vector<Result> adopted_results(const Cell& cell, const Path& folder);

}  // namespace dyno::sweep
