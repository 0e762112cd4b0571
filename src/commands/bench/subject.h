#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "base/reporter.h"
#include "measure/hang_limit.h"
#include "measure/pairing.h"
#include "measure/step_status.h"
#include "protocol/manifest.h"

namespace dyno {

// One backend on one model in a `bench` run, with everything that it has produced so far.
struct BenchSubject : StepStatus {
  BenchSubject(std::unique_ptr<Backend> engine, bool named)
      : backend(std::move(engine)), label(backend->name()), asked_for(named) {}

  std::unique_ptr<Backend> backend;
  std::string label;
  const ModelSource* source = nullptr;  // This is the model that it runs.
  Role role = Role::kSubject;
  // The user named it, so it is a failure if it is unavailable.
  bool asked_for;
  // If it is another subject with our plug-in loaded, this is the label of that subject.
  std::string plain_twin{};
  // It is compared with the first of these that runs. pair_subjects() fills them in.
  Baselines baselines{};
  // If set, this folder of tuning profiles replaces the run's.
  std::optional<Path> profiles{};
  // If set, this layout replaces the run's.
  std::optional<LayoutMode> layout{};
  // Our CPU kernels' layout is settled before the first round, so that every round has the same.
  int64_t weight_limit_bytes = kNoWeightLimit;
  // This is the run's workload, with test sizes that fit this backend's budget.
  Workload workload{};

  std::map<int, std::vector<Round>> rounds_by_threads{};
  std::map<int, Precedent> precedents{};  // The key is the thread count.
  double spent_seconds = 0;
  bool is_out_of_time = false;
  bool is_failure_announced = false;
  std::vector<Warning> warnings{};  // These are added to each of its speeds.

  Workload workload_at(int threads) const {
    Workload own = workload;
    own.threads = threads;
    own.weight_limit_bytes = weight_limit_bytes;
    return own;
  }

  bool counts_as_failure() const {
    return !is_running() && (status != Status::kUnavailable || asked_for);
  }
};

// Makes a subject for each value of --backend or, if there is none, for each backend that is found.
// Subjects of one kind are paired. Comparing across kinds takes more rounds, so a caller who wants
// that calls pair_subjects().
std::vector<BenchSubject> make_subjects(const std::vector<std::string>& specifications,
                                        Reporter& reporter);

// Adds a twin with our plug-in after each subject that can have one. Call pair_subjects() next.
std::vector<BenchSubject> with_plugin_twins(std::vector<BenchSubject> plain, const Path& source,
                                            Reporter& reporter);

// Runs each subject on our CPU engine once in each of these layouts. Call pair_subjects() next.
std::vector<BenchSubject> in_each_layout(std::vector<BenchSubject> subjects,
                                         const std::vector<LayoutMode>& layouts);

BenchSubject make_baseline_subject(const Manifest& runtime);

// Finds the model's file, or else takes it for the name of one that a subject's server has. If
// there is no `argument`, the model is the only one of the first server that was named.
ModelSource find_model(const std::optional<std::string>& argument,
                       const std::vector<BenchSubject>& subjects, Reporter& reporter);

// Warns once of each subject that has failed while others go on, so that the user need not wait.
void announce_failures(std::vector<BenchSubject>& subjects, Reporter& reporter);

// Gives each subject this model.
std::vector<BenchSubject> on_model(std::vector<BenchSubject> subjects, const ModelSource& source);

bool has_several_models(const std::vector<BenchSubject>& subjects);

// Sets each subject's baselines, which stay valid until the subjects are reordered.
void pair_subjects(std::vector<BenchSubject>& subjects, const PairingPolicy& policy);

}  // namespace dyno
