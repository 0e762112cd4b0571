#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "results/advice.h"
#include "results/bisection.h"
#include "results/forecast.h"
#include "results/result.h"
#include "results/search_outcome.h"
#include "results/target_outcome.h"
#include "results/tuning.h"
#include "stats/comparison.h"

namespace dyno {

// Everything that one command found. `results` holds every measured figure. Comparisons, targets,
// tunings and a search say what those figures mean, and refer to them by id.
struct Run {
  std::string id{};
  OpenEnum<RunCommand> command{};
  std::string started{};
  std::vector<std::string> arguments{};
  Properties machine{};
  bool complete = false;  // It is false while the command runs, and stays so after an interrupt.
  std::vector<Result> results{};
  std::vector<Comparison> comparisons{};
  std::vector<TargetOutcome> targets{};
  std::map<std::string, Sha256ByFile> loaded{};  // These are the files that each label loaded.
  Properties baseline{};                   // This describes the saved baseline of a comparison.
  std::vector<std::string> differences{};  // These say how two compared runs were set up unalike.
  std::vector<Advice> advice{};

  Prediction prediction{};
  std::vector<ModelTuning> tunings{};  // There is one for each thread count.
  std::vector<ProfileListing> profiles{};
  std::optional<SearchOutcome> search{};
  std::optional<Bisection> bisection{};

  // Hides tokens and passwords in all of its text, also where a program repeated them.
  void hide_secrets();

  // Replaces the results, gives each an id under the run's, and hides the secrets.
  void set_results(std::vector<Result> latest);

  // Makes each comparison with a disturbed side inconclusive. A confirmed slowdown stands, because
  // it was seen in two separate sets of paired rounds, which load does not fake.
  void withhold_disturbed_verdicts();

  // Gives the first disturbance of any result, or else the prediction's.
  Disturbance disturbance() const;

  // Gives null if no result has that id.
  const Result* find_result(const std::string& wanted_id) const;

  // Indexes the results for many look-ups. The map is valid until they change.
  std::map<std::string_view, const Result*> results_by_id() const;
};

// Gives the id of a run's row. Rows are numbered from 1.
std::string result_id(const std::string& run_id, size_t number);

}  // namespace dyno
