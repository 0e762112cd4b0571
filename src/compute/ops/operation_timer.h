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

// Attributes all the time since its construction to operations, with no gap and no overlap.
class OperationTimer {
 public:
  // Attributes the time since the previous call to `operation`.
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
