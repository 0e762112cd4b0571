#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/sweep/cells.h"
#include "formats/failure_signs.h"

// Turns what a cell's backend gave into the cell's results.
namespace dyno::sweep {

// These are the causes of failure that the sweep itself finds. docs/sweeps.md lists them all.
namespace cause {
inline constexpr const char* kTimeout = "timeout";
inline constexpr const char* kCrash = "crash";
inline constexpr const char* kRpc = "rpc";
inline constexpr const char* kOutOfMemory = "out-of-memory";
}  // namespace cause

LogFailure missed_deadline(const Cell& cell);

Result failed_result(const Cell& cell, const TestName& test, const LogFailure& failure);
Result unstarted_result(const Cell& cell, const TestName& test, Status status,
                        const std::string& reason);

// Gives each of the cell's tests a result that says why the cell could not be started.
std::vector<Result> unstarted_results(const Cell& cell, Status status, const std::string& reason);

bool has_every_test(const Cell& cell, const std::vector<Result>& rows);

// Names the rows after the cell, and adds a result with the `failure` for each test that has no
// row. If every test has one, a failure becomes a result of its own.
std::vector<Result> completed_results(const Cell& cell, std::vector<Result> rows,
                                      const std::optional<LogFailure>& failure);

}  // namespace dyno::sweep
