#pragma once

#include <vector>

#include "base/os/files.h"
#include "model/cost/kernel_case.h"
#include "results/result.h"

namespace dyno {

struct Target {
  std::string name;
  KernelCase shape;
  std::string origin;  // The machine that it was set for, if the file says.
  bool is_speed;       // A least in tok/s; otherwise a most in microseconds.
  double limit;
};

// A TOML document, as docs/kernel-benchmarks.md describes it. Errors name `source` and the line.
std::vector<Target> parse_targets(std::string_view text, const std::string& source);
std::vector<Target> read_targets(const Path& path);
std::vector<Target> default_targets();

// `result` is null when the target's case was not run.
TargetOutcome judge_target(const Target& target, const Result* result);

}  // namespace dyno
