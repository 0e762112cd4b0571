#pragma once

#include <string>
#include <vector>

#include "commands/sweep/cells.h"

namespace dyno::sweep {

// Lists every command that a sweep of all the cells would run, as a shell would take them.
std::string dry_run(const Plan& plan, const std::vector<Cell>& cells);

}  // namespace dyno::sweep
