#pragma once

#include <deque>

#include "base/reporter.h"
#include "hardware/load.h"

namespace dyno {

// Takes samples, judges whether other work or a suspension disturbed each, and repeats those that
// were disturbed. Every command that measures goes through one.
class LoadWatch {
 public:
  static constexpr double kUsualPatienceSeconds = 3;

  // `cpus` are those that the work may use. A busy machine is given `patience_seconds` to settle.
  LoadWatch(std::vector<int> cpus, Reporter& reporter,
            double patience_seconds = kUsualPatienceSeconds);

  // Calls `sample` up to three times, so each call must replace what the one before produced.
  // Returns what disturbed the last call, if anything did. Once the machine has stayed busy, it
  // neither waits nor repeats until some sample comes out clean.
  Disturbance take(const std::function<void()>& sample, const Workers& workers = {});

  // Calls `sample` once, for work that cannot be repeated, and returns what disturbed it.
  Disturbance observe(const std::function<void()>& sample, const Workers& workers = {});

  // Returns what still disturbs the machine when the patience has run out.
  Disturbance wait_until_quiet(const Workers& workers = {});

 private:
  LoadReading read() const;
  bool can_be_overloaded() const;
  Disturbance look_while_idle(const Workers& workers);
  Disturbance judge_with_recent(const OtherLoad& load, const Workers& workers);
  ProcessIds listeners_of(const Workers& workers, const LoadReading& reading);

  std::vector<int> cpus_;
  Reporter& reporter_;
  double patience_seconds_;
  double tolerated_cpus_;
  std::deque<OtherLoad> recent_;  // The latest sample comes first.
  std::map<int, ProcessIds> listeners_by_port_;
  bool stays_busy_ = false;
  double kept_seconds_ = 0;
  double lost_seconds_ = 0;
};

}  // namespace dyno
