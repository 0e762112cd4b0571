#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "commands/sweep/handshake.h"
#include "commands/sweep/launch.h"

namespace dyno::sweep {

// An environment's RPC server on one worker, before it runs.
struct ServerRecipe {
  const WorkerHost& host;
  const Environment& environment;
  const Link& link;

  Place place() const;
  // The server has had two names, and usually lies beside llama-bench.
  Words candidates() const;
  // `local_port` is the near end of the tunnel, if there is one.
  ProcessCommand command(const std::string& program, const std::string& local_port) const;
  std::string endpoint(const std::string& local_port) const;
};

// A running server. It ends with this object, with this process however that dies, and when it has
// heard nothing from us for the link's time.
class Worker {
 public:
  Worker(const ServerRecipe& recipe, const std::string& program);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // So that several can end at once. The destructor waits for it.
  void begin_stopping() { should_stop_ = true; }

  // Until it answers a real greeting. Throws, with the cause and the end of its log.
  void await_ready();

  const std::string& endpoint() const { return endpoint_; }
  const Handshake& handshake() const { return handshake_; }
  bool is_alive() const { return is_alive_; }

  // "the worker HOST", `problem`, and the end of its log.
  std::string explain(std::string_view problem) const;
  // Of one that is no longer alive.
  std::string explain_death() const;

 private:
  void tend();
  bool has_logged(std::string_view text) const;

  ServerRecipe recipe_;
  int local_port_;
  std::string endpoint_;
  Handshake handshake_;
  ChildProcess process_;  // The thread's alone.

  mutable std::mutex mutex_;
  std::string log_;
  ProcessExit exit_;
  std::atomic<bool> is_alive_ = true;
  std::atomic<bool> should_stop_ = false;
  std::thread thread_;  // Heartbeats must go on whatever the sweep is waiting for.
};

}  // namespace dyno::sweep
