#include "commands/sweep/worker_pool.h"

#include <algorithm>
#include <functional>

#include "backends/launch/scripts.h"
#include "base/error.h"
#include "commands/sweep/worker_keys.h"

namespace dyno::sweep {

WorkerPool::WorkerPool(const Plan& plan, const Environment& environment) : link_(plan.link) {
  if (!environment.uses_workers) return;
  for (const WorkerHost& host : plan.workers) launches_.push_back({host, environment, plan.link});
}

void WorkerPool::inspect(Properties& versions) {
  for (size_t index = 0; index < launches_.size(); ++index) {
    const ServerLaunch& launch = launches_[index];
    try {
      const HostFacts facts =
          inspect_host(launch.launcher(), launch.environment.variables, launch.candidates());
      programs_.push_back(facts.program);
      for (const auto& [name, value] : facts.versions) versions[worker_key(index, name)] = value;
      versions[worker_key(index, "host")] = launch.host.host;
    } catch (const Error& failure) {
      throw Error("the worker {}: {}", launch.host.host, failure.what());
    }
  }
}

void WorkerPool::start() {
  stop();
  try {
    for (size_t index = 0; index < programs_.size(); ++index) {
      running_.push_back(std::make_unique<Worker>(launches_[index], programs_[index]));
    }
    for (const std::unique_ptr<Worker>& worker : running_) worker->await_ready();
  } catch (...) {
    stop();
    throw;
  }
}

void WorkerPool::stop() {
  for (const std::unique_ptr<Worker>& worker : running_) worker->begin_stopping();
  running_.clear();
}

bool WorkerPool::are_all_alive() const {
  return running_.size() == programs_.size() &&
         std::all_of(running_.begin(), running_.end(), std::mem_fn(&Worker::is_alive));
}

Words WorkerPool::endpoints() const {
  Words all;
  for (const std::unique_ptr<Worker>& worker : running_) all.push_back(worker->endpoint());
  return all;
}

void WorkerPool::annotate(Result& result) const {
  if (launches_.empty()) return;
  result.settings.set(setting_key::kLink, link_.name());
  result.settings.set(setting_key::kWorkers, std::ssize(launches_));
  for (size_t index = 0; index < running_.size(); ++index) {
    const Handshake& handshake = running_[index]->handshake();
    result.settings[worker_key(index, kRpcVersion)] = handshake.version;
    result.metrics[worker_key(index, kRoundTripMs)] = 1e3 * handshake.round_trip_seconds;
  }
}

bool reports_version_mismatch(std::string_view output) {
  return output.find("version mismatch") != std::string_view::npos;
}

bool reports_unreachable_worker(std::string_view output) {
  return output.find("Failed to connect to ") != std::string_view::npos;
}

}  // namespace dyno::sweep
