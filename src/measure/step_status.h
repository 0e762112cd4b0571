#pragma once

#include "base/error.h"
#include "results/result.h"

namespace dyno {

// Records whether a part of a run, such as a backend or a kernel case, is still going. If it has
// stopped, this says why.
struct StepStatus {
  Status status = Status::kOk;
  std::string reason{};

  bool is_running() const { return status == Status::kOk; }

  // Runs `step` unless an earlier one failed, and records its failure as the status.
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
