#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "results/keys.h"
#include "results/target_outcome.h"
#include "results/test_name.h"
#include "results/vocabulary.h"
#include "results/warning.h"
#include "stats/comparison.h"

// What everything that measures produces. docs/results.md describes each field.
namespace dyno {

struct Result {
  std::string id{};
  OpenEnum<ResultKind> kind{};
  std::string backend{};
  std::string label{};
  Role role = Role::kSubject;
  std::string device{};
  std::string model{};
  TestName test{};
  int64_t depth = 0;
  Properties settings{};
  OpenEnum<Basis> basis = Basis::kMeasured;
  Status status = Status::kOk;
  std::string reason{};
  OpenEnum<Unit> unit{};
  std::optional<double> value{};
  std::optional<Interval> interval{};
  std::vector<double> samples{};
  std::optional<double> ceiling{};
  std::vector<Warning> warnings{};
  Properties
      metrics{};  // What follows from the value and the work: rates, and the roof that binds.
  std::string source{};  // The file that an imported result came from.

  // Sets the value and its interval from the samples.
  void summarize();
  bool has_warning(WarningCode code) const;
  bool is_saved_baseline() const { return role == Role::kSavedBaseline; }
  // Whether it is an engine's speed in tokens per second, whether or not it has a value.
  bool is_engine_speed() const {
    return kind == ResultKind::kBench && unit == Unit::kTokensPerSecond;
  }
  // The prefill or decode test, with this result's depth and parallel sequences.
  std::optional<SpeedTest> speed_test() const;
  // Records that the machine's load was checked, and what the check found.
  void record_load(const Disturbance& disturbance);
  // A disturbed figure is shown with a mark, and nothing is cached, calibrated or advised from it.
  bool is_disturbed() const { return disturbance().has_value(); }
  Disturbance disturbance() const;
  // False for an imported result, and for one stored before every sample was checked.
  bool had_load_checked() const;
  // Hides tokens and passwords in its settings and messages.
  void hide_secrets();
  bool is_failure() const { return status == Status::kError || status == Status::kTimeout; }
};

// `comparison`, with the test and the ids of the two results that it is about.
Comparison comparing(Comparison comparison, const Result& baseline, const Result& candidate);

// The label of a saved baseline's results, when it is run again beside the present build.
inline constexpr std::string_view kBaselineLabel = "baseline";

// A plain sentence about a run. Later lines of it are something to type or to save.
struct Advice {
  std::string code;
  std::string label;  // Of the backend that it concerns; empty for the machine.
  std::string message;
};

using Sha256ByFile = std::map<std::string, std::string>;

struct Run {
  std::string id{};
  OpenEnum<RunCommand> command{};
  std::string started{};
  std::vector<std::string> arguments{};
  Properties machine{};
  bool complete = false;  // False while it runs, and for ever if it was interrupted.
  std::vector<Result> results{};
  std::vector<Comparison> comparisons{};
  std::vector<TargetOutcome> targets{};
  std::map<std::string, Sha256ByFile> loaded{};  // By label.
  Properties baseline{};                         // The saved one that it was compared with.
  std::vector<std::string> differences{};        // Between two stored runs that are compared.

  std::vector<Advice> advice{};
  std::vector<std::string> assumptions{};  // Of a prediction.

  // Hides tokens and passwords in its arguments and results, also where a program repeated them.
  void hide_secrets();

  // Replaces the results, hides their secrets, and gives each an id under the run's.
  void set_results(std::vector<Result> latest);

  // Makes each comparison with a disturbed side inconclusive. A confirmed slowdown stands: it was
  // seen in two separate sets of paired rounds, which load does not fake.
  void withhold_disturbed_verdicts();

  // The first that any result has.
  Disturbance disturbance() const;

  // Null when there is none.
  const Result* find_result(const std::string& result_id) const;
};

}  // namespace dyno
