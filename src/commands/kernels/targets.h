#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.h"
#include "model/cost/kernel_case.h"
#include "results/result.h"
#include "results/target_outcome.h"

namespace dyno {

struct Target {
  std::string name;
  KernelCase shape;
  std::string origin;  // This is the machine that the target was set for, if the file says.
  // For a speed the limit is a minimum in tok/s. Otherwise it is a maximum in microseconds.
  bool is_speed;
  double limit;
};

// Parses the TOML that docs/kernel-benchmarks.md describes. An error names `source` and the line.
std::vector<Target> parse_targets(std::string_view text, const std::string& source);
std::vector<Target> read_targets(const Path& path);
std::vector<Target> default_targets();

// `result` is null when the target's case was not run.
TargetOutcome judge_target(const Target& target, const Result* result);

}  // namespace dyno
