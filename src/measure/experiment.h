#pragma once

#include <functional>

#include "results/result.h"
#include "results/run.h"

namespace dyno {

// Something that measures and yields a run's results: a benchmark, a tuning, a search of settings
// or a checkup. A command builds one and hands it to a Measurement, which stores and prints it.
class Experiment {
 public:
  Experiment() = default;
  Experiment(const Experiment&) = delete;
  Experiment& operator=(const Experiment&) = delete;
  virtual ~Experiment() = default;

  // Takes the measurements, and calls `on_results` whenever report() has something new. If it
  // throws Interrupted, report() still gives everything that was finished.
  virtual void run(const std::function<void()>& on_results) = 0;

  // Replaces the run's results, comparisons, targets and advice with what is known so far.
  virtual void report(Run& run) const = 0;

  // Whether something that the user asked for could not be measured. `run` holds the last report.
  virtual bool any_failed(const Run& run) const = 0;
};

}  // namespace dyno
