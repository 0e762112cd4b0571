#pragma once

#include "commands/sweep/plan.h"
#include "model/cost/cost.h"

namespace dyno::sweep {

// What a sweep keeps of a model; its header is not held open.
struct Model {
  std::string argument;  // For ModelSource.
  Path path;
  std::string log_name;  // The file's, with its shard number.
  std::string stamp;     // Changes when the file does.
  int64_t bytes;
  CostModel cost;
};

// Each once, in the plan's order. One that is missing or unreadable is a warning; none is an Error.
std::vector<Model> find_models(const Plan& plan);

}  // namespace dyno::sweep
