#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <thread>

#include "base/os/child_process.h"

namespace dyno {

// A child that runs until it is stopped, such as a server. A thread reads its output, since a full
// pipe would stall it.
class ServiceProcess {
 public:
  // Throws Unavailable when the program cannot be started.
  explicit ServiceProcess(const ProcessCommand& command);
  ServiceProcess(const ServiceProcess&) = delete;
  ServiceProcess& operator=(const ServiceProcess&) = delete;
  ~ServiceProcess() { stop(); }

  bool has_ended() const { return has_ended_; }
  // Gives the latest part of both its streams, which is at least 256 KiB.
  std::string log() const;
  ProcessExit stop();

 private:
  void read_output();

  ChildProcess child_;
  mutable std::mutex mutex_;
  std::string log_;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread reader_;
};

}  // namespace dyno
