#pragma once

#include "base/reporter.h"
#include "commands/sweep/plan.h"
#include "model/cost/cost.h"

namespace dyno::sweep {

// What a sweep keeps of a model; its header is not held open.
struct Model {
  std::string argument;  // ModelSource opens the model from this.
  Path path;
  std::string log_name;  // This is the file's name, with its shard number.
  std::string stamp;     // This changes when the file does.
  int64_t bytes;
  CostModel cost;
};

// Finds each model once, in the plan's order. Warns of one that is missing or unreadable, and
// throws if none is left.
std::vector<Model> find_models(const Plan& plan, Reporter& reporter);

}  // namespace dyno::sweep
