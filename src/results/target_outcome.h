#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "results/vocabulary.h"

namespace dyno {

enum class TargetStatus { kNotRun, kMet, kMissed, kOther };

std::string_view name_of(TargetStatus status);

// How a run did against one performance target.
struct TargetOutcome {
  std::string name{};
  std::string test{};
  std::string shape{};
  std::string origin{};  // The machine that the target was set for.
  // In microseconds the limit is a maximum; in tokens per second it is a minimum.
  OpenEnum<Unit> unit{};
  double limit = 0;
  OpenEnum<TargetStatus> status = TargetStatus::kNotRun;
  std::string result{};  // The id of the result that was judged; empty if the case was not run.
  std::optional<double> value{};
  std::optional<double> ceiling{};
  bool ruled_out = false;  // Even a kernel at the roofline would miss the target.
  bool marginal = false;   // The limit lies within the result's confidence interval.

  // Whether its case was attempted, but gave no figure that can be judged.
  bool is_unproven() const { return !value && !result.empty(); }
};

Json target_to_json(const TargetOutcome& target);
TargetOutcome target_from_json(const Json& json);

}  // namespace dyno
