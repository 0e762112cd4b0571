#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "commands/sweep/worker.h"
#include "results/result.h"

namespace dyno::sweep {

// The RPC servers of one environment, one on each worker. It is empty if the environment uses none.
class WorkerPool {
 public:
  WorkerPool(const Plan& plan, const Environment& environment);

  const Link& link() const { return link_; }
  const std::vector<ServerLaunch>& launches() const { return launches_; }
  const std::vector<std::unique_ptr<Worker>>& running() const { return running_; }

  // Finds each worker's server, and adds its versions under "worker1." and so on. Starts nothing.
  void inspect(Properties& versions);
  // Starts every server afresh and waits until each answers. Throws, with the cause.
  void start();
  void stop();
  bool are_all_alive() const;
  Words endpoints() const;

  // Adds the link, and each server's RPC version and round trip.
  void annotate(Result& result) const;

 private:
  const Link& link_;
  std::vector<ServerLaunch> launches_;
  Words programs_;
  std::vector<std::unique_ptr<Worker>> running_;
};

// These two read what llama.cpp's RPC client printed.
bool reports_version_mismatch(std::string_view output);
bool reports_unreachable_worker(std::string_view output);

}  // namespace dyno::sweep
