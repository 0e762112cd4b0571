#pragma once

#include "base/clock.h"
#include "model/cost/operation.h"

namespace dyno {

template <class Work>
double wall_seconds_of(const Work& work) {
  const Stopwatch stopwatch;
  work();
  return stopwatch.seconds();
}

// Shares out all the time since its start among the operations, with no gap and no overlap.
class OperationTimer {
 public:
  // The time since the previous call was spent on `operation`.
  void charge(Operation operation) {
    const double now = stopwatch_.seconds();
    seconds_.of(operation) += now - charged_seconds_;
    charged_seconds_ = now;
  }

  const ByOperation<double>& seconds() const { return seconds_; }

 private:
  Stopwatch stopwatch_;
  double charged_seconds_ = 0;
  ByOperation<double> seconds_{};
};

}  // namespace dyno
