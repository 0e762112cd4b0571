#pragma once

#include "hardware/survey.h"
#include "measure/result.h"

namespace dyno {

// A run in progress, saved whenever its results change. A database that cannot be written is a
// warning: the results are still printed.
class RunRecorder {
 public:
  RunRecorder(const std::string& command, const std::vector<std::string>& arguments,
              const Machine& machine);

  void record(std::vector<Result> results, bool complete);

  const Run& run() const { return run_; }
  bool is_saved() const { return saved_; }

 private:
  Run run_;
  bool saved_ = false;
  bool warned_ = false;
};

// A new run with a random id, started now.
Run start_run(const std::string& command, const std::vector<std::string>& arguments,
              const Machine& machine);

}  // namespace dyno
