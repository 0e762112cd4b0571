#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "backends/launch/launcher.h"
#include "commands/sweep/handshake.h"
#include "commands/sweep/plan.h"

namespace dyno::sweep {

// A shell reports a program that a signal ended as this plus the signal's number.
inline constexpr int kShellSignalBase = 128;

// How an environment's RPC server is started on one worker.
struct ServerLaunch {
  const WorkerHost& host;
  const Environment& environment;
  const Link& link;

  Launcher launcher() const;
  // Lists the paths to try. The server has had two names, and usually lies beside llama-bench.
  Words candidates() const;
  // `local_port` is the near end of the tunnel, if there is one.
  ProcessCommand command(const std::string& program, const std::string& local_port) const;
  std::string endpoint(const std::string& local_port) const;
};

// A running server. It ends with this object, with this process however that dies, and when it has
// had no heartbeat for the link's silence_seconds.
class Worker {
 public:
  Worker(const ServerLaunch& launch, const std::string& program);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Lets several servers stop at the same time. The destructor waits for this one.
  void begin_stopping() { should_stop_ = true; }

  // Waits until the server answers HELLO. Throws, with the cause and the end of its log.
  void await_ready();

  const std::string& endpoint() const { return endpoint_; }
  const Handshake& handshake() const { return handshake_; }
  bool is_alive() const { return is_alive_; }

  // Makes a message of "the worker HOST", `problem` and the end of its log.
  std::string explain(std::string_view problem) const;
  // Says why a server that is no longer alive ended.
  std::string explain_death() const;

 private:
  void send_heartbeats();
  bool has_logged(std::string_view text) const;

  ServerLaunch launch_;
  int local_port_;
  std::string endpoint_;
  Handshake handshake_;
  ChildProcess process_;  // Only the thread touches it.

  mutable std::mutex mutex_;
  std::string log_;
  ProcessExit exit_;
  std::atomic<bool> is_alive_ = true;
  std::atomic<bool> should_stop_ = false;
  std::thread thread_;  // Heartbeats must go on whatever the sweep is waiting for.
};

}  // namespace dyno::sweep
