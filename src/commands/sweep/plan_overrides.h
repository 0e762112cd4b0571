#pragma once

#include "commands/sweep/plan.h"

namespace dyno::sweep {

// Applies REMOTE_HOST, REMOTE_PORT, RPC_HOST, RPC_PORT and RESULTDIR, and lists those that are set
// in `plan.overrides`. They change the workers that a plan declares and never add or remove one,
// since other programs set variables of the same names. Throws UsageError.
void apply_overrides(Plan& plan);

}  // namespace dyno::sweep
