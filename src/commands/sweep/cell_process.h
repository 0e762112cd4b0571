#pragma once

#include <optional>
#include <string>

#include "base/os/child_process.h"
#include "commands/sweep/cell_log.h"
#include "commands/sweep/cells.h"
#include "commands/sweep/worker_pool.h"
#include "formats/failure_signs.h"

namespace dyno::sweep {

// What a cell's process printed, and how it ended.
struct CellOutput {
  std::string output;
  std::string errors;
  std::optional<ProcessExit> exit;        // This is absent if we stopped the process.
  std::optional<LogFailure> why_stopped;  // This is set for a timeout, or a flood of output.
};

enum class LoggedStreams { kErrors, kBoth };

// Runs a cell's process until it ends, misses the cell's deadline or loses a worker.
CellOutput run_cell_process(const Cell& cell, const ProcessCommand& command,
                            const WorkerPool& workers, LoggedStreams logged, CellLog& log);

// Finds why a process failed or left out results, and marks its log as failed.
LogFailure diagnose(const CellOutput& process, const WorkerPool& workers, CellLog& log);

}  // namespace dyno::sweep
