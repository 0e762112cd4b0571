#pragma once

#include "base/error.h"
#include "results/result.h"

namespace dyno {

// Whether something in a run is still going, and if not, why.
struct StepStatus {
  Status status = Status::kOk;
  std::string reason{};

  bool is_running() const { return status == Status::kOk; }

  // Runs `step` unless an earlier one failed, and keeps a failure as the status.
  template <class Step>
  void attempt(const Step& step) {
    if (!is_running()) return;
    try {
      step();
    } catch (const Unavailable& failure) {
      *this = {Status::kUnavailable, failure.what()};
    } catch (const Timeout& failure) {
      *this = {Status::kTimeout, failure.what()};
    } catch (const std::runtime_error& failure) {
      *this = {Status::kError, failure.what()};
    }
  }
};

}  // namespace dyno
