#pragma once

#include <string>

#include "backends/llama_bench/dialect.h"
#include "base/reporter.h"
#include "commands/sweep/cells.h"
#include "commands/sweep/worker_pool.h"

namespace dyno::sweep {

// Gives the name of an environment's program before it has been searched for.
std::string program_name(const Environment& environment);

// An environment as it is found on the machines: its program, its workers and all their versions.
// Its calls throw, with the cause.
class PreparedEnvironment {
 public:
  PreparedEnvironment(const Plan& plan, const Environment& environment)
      : environment_(environment), workers_(plan, environment) {}

  // Finds the programs and their versions on this host and on each worker.
  void inspect();
  // Checks that the backend can run. A llama-bench is asked for its help and connected to every
  // server, and the servers are left running.
  void try_out(const Model& model, Reporter& reporter);

  const Environment& environment() const { return environment_; }
  const LlamaBenchDialect& dialect() const { return dialect_; }
  WorkerPool& workers() { return workers_; }
  const WorkerPool& workers() const { return workers_; }

  // Throws Unavailable for a cell whose settings this environment cannot take.
  ProcessCommand command_for(const Cell& cell) const;
  // Hashes everything that could change the cell's result. Finished cells are stored under this
  // key, so a change to how it is made would run them all again.
  std::string key_of(const Cell& cell) const;
  // Adds the versions, and what is known of the link.
  void annotate(Result& result) const;

 private:
  void require_matching_rpc_versions() const;

  const Environment& environment_;
  WorkerPool workers_;
  std::string program_;
  LlamaBenchDialect dialect_;
  Properties versions_;  // The keys start with "host.", "worker1." and so on.
};

}  // namespace dyno::sweep
