#pragma once

#include <chrono>
#include <string>

namespace dyno {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double milliseconds() const { return seconds() * 1e3; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

class Deadline {
 public:
  explicit Deadline(double allowed_seconds) : allowed_seconds_(allowed_seconds) {}

  double allowed_seconds() const { return allowed_seconds_; }
  double remaining_seconds() const { return allowed_seconds_ - elapsed_.seconds(); }

 private:
  double allowed_seconds_;
  Stopwatch elapsed_;
};

// The present moment, as in 2026-01-01T00:00:00Z.
std::string utc_timestamp();

}  // namespace dyno
