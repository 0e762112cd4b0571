#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_identity.h"
#include "measure/pairing.h"
#include "measure/step_status.h"

namespace dyno {

// One runtime in a `kernels` run, with everything that it has produced so far.
class KernelSubject {
 public:
  // What the runtime has done with one case.
  struct Row : StepStatus {
    std::vector<double> microseconds{};  // There is one time for each round.
    bool checked = false;                // Its answer has been compared with the reference.
    Disturbance disturbance{};
  };

  // `saved_runtime` is given for a saved baseline. Any other subject finds the runtime for its spec
  // when it first starts.
  KernelSubject(std::string label, BackendSpec spec, std::optional<Runtime> saved_runtime,
                size_t cases)
      : participant_{std::move(label), std::move(spec),
                     saved_runtime ? Role::kSavedBaseline : Role::kSubject},
        runtime_(std::move(saved_runtime)),
        rows_(cases) {}

  const Participant& participant() const { return participant_; }
  const std::string& label() const { return participant_.label; }
  const BackendSpec& spec() const { return participant_.spec; }
  bool is_saved_baseline() const { return participant_.role == Role::kSavedBaseline; }
  const std::optional<RuntimeIdentity>& identity() const { return identity_; }
  Row& row(size_t index) { return rows_[index]; }
  const Row& row(size_t index) const { return rows_[index]; }

  // In each case, the subject is compared with the first of these that can run that case.
  const Baselines& baselines() const { return baselines_; }
  void set_baselines(Baselines baselines) { baselines_ = std::move(baselines); }

  // These two return the seconds of one call, or 0 once the case has failed. After a failure the
  // next case gets a new process, so that a crash or a stray write costs only one case.
  double prepare(size_t index, protocol::Prepare request, double allowed_seconds);
  double sample(size_t index, const protocol::Sample& request, double allowed_seconds) {
    return ask(index, request, allowed_seconds);
  }

  // Ends the round's process.
  void finish(double allowed_seconds);

 private:
  void start(const Deadline& deadline);
  double ask(size_t index, const protocol::Message& request, double allowed_seconds);

  Participant participant_;
  Baselines baselines_;
  std::optional<Runtime> runtime_;
  std::vector<Row> rows_;
  std::optional<RuntimeIdentity> identity_;
  std::unique_ptr<RuntimeProcess> process_;
  std::vector<size_t> rows_of_process_;
  StepStatus starting_;  // A runtime that cannot start is not tried again for each case.
};

}  // namespace dyno
