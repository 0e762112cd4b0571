#pragma once

#include <map>
#include <string>

#include "backends/llama_bench/dialect.h"
#include "base/os/child_process.h"
#include "commands/sweep/cells.h"

// The commands that run a sweep's cells.
namespace dyno::sweep {

// Runs an environment's llama-bench behind its launcher, with its variables and these arguments.
ProcessCommand llama_bench_command(const Environment& environment, const std::string& program,
                                   const Words& arguments);

// Makes the command of a llama-bench cell. Throws Unavailable if the build cannot do its work.
ProcessCommand llama_bench_command(const Cell& cell, const std::string& program,
                                   const LlamaBenchDialect& dialect, const Words& endpoints);

// Gives the cell's backend. A private llama-server's command ends with the cell's settings.
BackendSpec backend_of(const Cell& cell);

// Gives the arguments with which llm-dyno itself does the work of any other backend's cell. Throws
// Unavailable if the cell sweeps a setting that only llama-bench has.
Words bench_arguments(const Cell& cell);

// Such a cell runs in this process, unless the plan gives it something that only a child process
// can have: a launcher, variables, a command line's flags, or a deadline at which it is killed.
bool needs_child_process(const Cell& cell);

// Makes that child's command. It prints its run on standard output, and stores nothing.
ProcessCommand child_bench_command(const Cell& cell, const std::string& program);

// Lists the cell's settings that its backend cannot be given, under the backend that has them.
std::map<std::string, Words> unused_settings(const Cell& cell);

}  // namespace dyno::sweep
