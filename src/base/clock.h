#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace dyno {

// Reads a clock that never jumps, and that all threads share. Its zero is arbitrary.
inline double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A stretch of time, by monotonic_seconds().
struct TimeSpan {
  double start = 0;
  double end = 0;

  static TimeSpan ending_now(double seconds) {
    const double now = monotonic_seconds();
    return {now - seconds, now};
  }
  double seconds() const { return end - start; }
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  double milliseconds() const { return seconds() * 1e3; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// A time limit that must be polled several times a second. A long gap between two polls means that
// this process was suspended, as by Ctrl-Z, so most of that gap does not count against the limit.
class Deadline {
 public:
  explicit Deadline(double allowed_seconds) : allowed_seconds_(allowed_seconds) {}

  double allowed_seconds() const { return allowed_seconds_; }
  bool has_passed() const;

 private:
  double allowed_seconds_;
  mutable double counted_seconds_ = 0;
  mutable Stopwatch since_asked_;
};

// Returns the current time, as in 2026-01-01T00:00:00Z.
std::string utc_timestamp();

// These convert from and to seconds since 1970. Text that is not a timestamp gives 0.
std::string utc_timestamp(int64_t unix_time);
int64_t unix_seconds(const std::string& timestamp);

}  // namespace dyno
