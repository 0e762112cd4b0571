#include "base/os/service_process.h"

#include <cmath>

#include "base/error.h"
#include "base/units.h"

namespace dyno {

ServiceProcess::ServiceProcess(const ProcessCommand& command)
    : child_(command), reader_([this] { read_output(); }) {}

void ServiceProcess::read_output() {
  constexpr size_t kKeptLogBytes = 256 * kKibibyte;
  const Deadline never(HUGE_VAL);
  try {
    while (!is_stopping_ && !child_.is_over()) {
      const ChildProcess::Pieces pieces = child_.read_some(never);
      const std::scoped_lock lock(mutex_);
      log_ += pieces.output + pieces.errors;
      if (log_.size() > 2 * kKeptLogBytes) log_.erase(0, log_.size() - kKeptLogBytes);
    }
  } catch (const Interrupted&) {
    return;  // The main thread sees the interrupt too, and stops the child.
  }
  has_ended_ = child_.is_over();
}

std::string ServiceProcess::log() const {
  const std::scoped_lock lock(mutex_);
  return log_;
}

ProcessExit ServiceProcess::stop() {
  is_stopping_ = true;
  if (reader_.joinable()) reader_.join();
  return child_.stop();
}

}  // namespace dyno
