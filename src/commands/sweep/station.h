#pragma once

#include <memory>

#include "commands/sweep/cells.h"
#include "commands/sweep/worker.h"

namespace dyno::sweep {

// An environment as it is found: its program, its workers' servers and all their versions. Its
// calls throw, with the cause.
class Station {
 public:
  Station(const Plan& plan, const Environment& environment)
      : plan_(plan), environment_(environment) {}

  // Looks at this host and at each worker, and starts nothing.
  void inspect_all();
  // Runs the program for its help, and has it meet every server, which it leaves running.
  void try_out(const Model& model);

  void start_workers();
  void stop_workers();
  bool has_all_workers() const;
  const std::vector<std::unique_ptr<Worker>>& workers() const { return workers_; }

  const Environment& environment() const { return environment_; }
  const Link& link() const { return plan_.link; }
  // What the program is called before it has been found.
  std::string program_name() const;
  ProcessCommand command_for(const Cell& cell) const;
  // Changes with whatever could change the cell's result.
  std::string key_of(const Cell& cell) const;
  // Adds the versions, the link and its round trip.
  void annotate(Result& result) const;

 private:
  ServerRecipe recipe(size_t worker) const {
    return {plan_.workers[worker], environment_, plan_.link};
  }
  Words endpoints() const;
  void require_matching_versions() const;

  const Plan& plan_;
  const Environment& environment_;
  std::string program_;
  std::string help_;
  Words server_programs_;
  Properties versions_;  // Under "host." and "worker1." and so on.
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace dyno::sweep
