#pragma once

#include "base/reporter.h"
#include "commands/sweep/plan.h"

namespace dyno::sweep {

// Reads a plan as its file has it, before any override. Throws UsageError, with the line at fault.
Plan parse_plan_file(const Path& path, Reporter& reporter);

}  // namespace dyno::sweep
