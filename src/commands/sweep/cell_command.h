#pragma once

#include "commands/sweep/cells.h"
#include "commands/sweep/launch.h"

namespace dyno::sweep {

// Those that the cell's backend cannot be told.
Words unused_settings(const Cell& cell);

// What the newest llama-bench that we know says of the flags that have changed.
std::string_view assumed_help();

// An environment's program, with these arguments after its own flags.
ProcessCommand environment_command(const Environment& environment, const std::string& program,
                                   const Words& arguments);

// llama-bench's flags are spelled as `help` shows them. Any other backend runs under `llm-dyno
// bench`. Throws Unavailable for a setting that the program cannot be given.
ProcessCommand cell_command(const Cell& cell, const std::string& program, std::string_view help,
                            const Words& endpoints);

}  // namespace dyno::sweep
