#pragma once

#include <functional>
#include <map>

#include "backends/backend.h"
#include "measure/hang_limit.h"
#include "measure/step_status.h"
#include "protocol/manifest.h"

namespace dyno {

// One backend in a run, with all that it has produced so far.
struct BenchSubject : StepStatus {
  BenchSubject(std::unique_ptr<Backend> engine, bool named)
      : backend(std::move(engine)), label(backend->name()), asked_for(named) {}

  std::unique_ptr<Backend> backend;
  std::string label;
  Role role = Role::kSubject;
  bool asked_for;  // By name, so that its absence is a failure.

  std::optional<Path> profiles{};  // In place of the run's.

  // The run's, with the sizes that fit this backend's budget.
  Workload workload{};

  std::map<int, std::vector<Round>> rounds_by_threads{};
  std::map<int, Precedent> precedents{};  // By thread count.
  double spent_seconds = 0;
  bool is_out_of_time = false;
  std::vector<Warning> warnings{};  // For each of its speeds.

  Workload workload_at(int threads) const {
    Workload own = workload;
    own.threads = threads;
    return own;
  }

  bool counts_as_failure() const {
    return !is_running() && (status != Status::kUnavailable || asked_for);
  }
};

// From the values of --backend; with none, every backend that is found.
std::vector<BenchSubject> make_subjects(const std::vector<std::string>& specifications);

BenchSubject make_baseline_subject(const Manifest& runtime);

}  // namespace dyno
