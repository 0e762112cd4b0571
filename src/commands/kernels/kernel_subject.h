#pragma once

#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_identity.h"
#include "measure/step_status.h"

namespace dyno {

// One runtime in a run of kernel cases, with all that it has produced so far.
class KernelSubject {
 public:
  struct Row : StepStatus {
    std::vector<double> microseconds{};  // One for each round.
    bool checked = false;
    Disturbance disturbance{};
  };

  // Without a `runtime`, it finds the one of its choice when it first starts.
  KernelSubject(std::string label, RuntimeChoice choice, std::optional<Runtime> runtime,
                size_t cases)
      : label_(std::move(label)),
        choice_(std::move(choice)),
        runtime_(std::move(runtime)),
        rows_(cases) {}

  const std::string& label() const { return label_; }
  const std::string& kind() const { return choice_.kind; }
  const std::optional<RuntimeIdentity>& identity() const { return identity_; }
  Row& row(size_t index) { return rows_[index]; }
  const Row& row(size_t index) const { return rows_[index]; }

  // After a failure the next case gets a new process, so that a crash or a wild write costs one
  // row.
  // Both return the seconds of one call, or 0 once the row has failed.
  double prepare(size_t index, protocol::Prepare request, double allowed_seconds);
  double sample(size_t index, const protocol::Sample& request, double allowed_seconds) {
    return ask(index, request, allowed_seconds);
  }

  // Ends the round's process.
  void finish(double allowed_seconds);

 private:
  void start(const Deadline& deadline);
  double ask(size_t index, const protocol::Message& request, double allowed_seconds);

  std::string label_;
  RuntimeChoice choice_;
  std::optional<Runtime> runtime_;
  std::vector<Row> rows_;
  std::optional<RuntimeIdentity> identity_;
  std::unique_ptr<RuntimeProcess> process_;
  std::vector<size_t> rows_of_process_;
  StepStatus starting_;  // A runtime that cannot start is not tried for each case again.
};

}  // namespace dyno
