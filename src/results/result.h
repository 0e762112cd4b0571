#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "results/keys.h"
#include "results/test_name.h"
#include "results/vocabulary.h"
#include "results/warning.h"
#include "stats/comparison.h"

namespace dyno {

// One measured figure, or the reason why there is none. docs/results.md describes each field.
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
  Properties metrics{};  // These are derived figures, such as rates and the roof that binds.
  std::string source{};  // An imported result came from this file.

  // Sets the value and its interval from the samples.
  void summarize();
  bool has_warning(WarningCode code) const;
  bool is_saved_baseline() const { return role == Role::kSavedBaseline; }
  // Tells whether this is an engine's speed in tokens per second, even if it has no value.
  bool is_engine_speed() const {
    return kind == ResultKind::kBench && unit == Unit::kTokensPerSecond;
  }
  // Gives the prefill or decode test, with this result's depth and parallel sequences.
  std::optional<SpeedTest> speed_test() const;
  // Tells whether an engine's speed is known to have been measured on this machine's CPU alone.
  bool ran_on_cpu() const;
  // Records that the machine's load was checked, and what the check found.
  void record_load(const Disturbance& disturbance);
  // A disturbed figure is shown with a mark, and nothing is cached, calibrated or advised from it.
  bool is_disturbed() const { return disturbance().has_value(); }
  Disturbance disturbance() const;
  // This is false for an imported result, and for one stored before each sample was checked.
  bool had_load_checked() const;
  // Hides tokens and passwords in its settings and messages.
  void hide_secrets();
  bool is_failure() const { return status == Status::kError || status == Status::kTimeout; }
};

// Returns `comparison` with the test and the ids of the two results that it is about.
Comparison comparing(Comparison comparison, const Result& baseline, const Result& candidate);

// A saved baseline's results have this label when it runs again beside the present build.
inline constexpr std::string_view kBaselineLabel = "baseline";

// A forecast's label can be a whole command line, which may hold a token. Other labels are kept.
std::string label_without_secrets(const std::string& label);

using Sha256ByFile = std::map<std::string, std::string>;

}  // namespace dyno
