#include <fmt/format.h>

#include "commands/sweep/cell_process.h"
#include "commands/sweep/cell_results.h"
#include "commands/sweep/cell_run.h"
#include "formats/bench_log.h"

namespace dyno::sweep {
namespace {

std::vector<Result> measured_speeds(const std::string& output) {
  std::vector<Result> rows = read_bench_log(output).rows;
  std::erase_if(rows, [](const Result& row) { return row.unit != Unit::kTokensPerSecond; });
  // The reader is the one that `import` uses, but we ran this llama-bench ourselves.
  for (Result& row : rows) row.basis = Basis::kMeasured;
  return rows;
}

// A row that ran without the workers must not pass for an RPC result.
void require_rpc_work(const Cell& cell, const CellOutput& process, const WorkerPool& workers,
                      Result& row) {
  cell.name.apply(row);
  std::string why = why_rpc_did_no_work(row, static_cast<int>(workers.running().size()));
  // Some builds report a worker that they cannot use, and then go on without it.
  if (reports_unreachable_worker(process.errors) || reports_version_mismatch(process.errors)) {
    const std::optional<LogFailure> sign = failure_in(process.errors);
    why = sign ? sign->reason : "a worker was not reached";
  }
  if (why.empty()) return;
  row = failed_result(cell, row.test,
                      {cause::kRpc, fmt::format("it ran, but is no RPC result: {}.", why)});
}

}  // namespace

std::vector<Result> run_llama_bench_cell(const Cell& cell, const PreparedEnvironment& environment,
                                         CellLog& log) {
  const LlamaBenchDialect& dialect = environment.dialect();
  const WorkerPool& workers = environment.workers();
  if (cell.name.uses_rpc) log.write(fmt::format("# link: {}\n", workers.link().name()));
  const CellOutput process = run_cell_process(
      cell, environment.command_for(cell), workers,
      dialect.prints_table_beside_json() ? LoggedStreams::kErrors : LoggedStreams::kBoth, log);
  std::vector<Result> rows = measured_speeds(process.output);
  if (cell.name.uses_rpc) {
    for (Result& row : rows) require_rpc_work(cell, process, workers, row);
  }
  for (const SpeedTest& test : cell.tests()) {
    if (dialect.can_time(test)) continue;
    rows.push_back(unstarted_result(cell, test, Status::kUnavailable,
                                    "this llama-bench times only decode at a depth."));
  }
  std::optional<LogFailure> failure;
  if (!has_every_test(cell, rows) || !process.exit || !process.exit->succeeded()) {
    failure = diagnose(process, workers, log);
  }
  return completed_results(cell, std::move(rows), failure);
}

}  // namespace dyno::sweep
