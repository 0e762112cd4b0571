#pragma once

#include "hardware/survey.h"
#include "measure/invocation.h"
#include "results/result.h"
#include "results/run.h"

namespace dyno {

// A sweep sets this variable for a bench that it starts, and stores that run's results itself.
inline constexpr const char* kUnstoredRunVariable = "LLM_DYNO_UNSTORED";

// Makes an empty run with a random id and the present time.
Run start_run(RunCommand command, const std::vector<std::string>& arguments,
              const Properties& machine);

// Holds a run in progress, which is saved whenever its results change. If the database cannot be
// written, that is only a warning, and the results are still printed.
class RunRecorder {
 public:
  RunRecorder(RunCommand command, const Machine& machine, Invocation& invocation);

  void save(bool complete);

  Run& run() { return run_; }
  const Run& run() const { return run_; }
  bool is_saved() const { return saved_; }

 private:
  Invocation& invocation_;
  Run run_;
  bool saved_ = false;
  bool warned_ = false;
};

}  // namespace dyno
