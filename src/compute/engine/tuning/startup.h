#pragma once

#include "compute/engine/requests.h"
#include "compute/engine/tuning/target.h"

namespace dyno {

// The passes that a model is to be tuned for.
struct TuningScope {
  int context = 0;
  TensorType cache_type = TensorType::kF16;
  std::vector<int> sequence_counts{};  // Of decode steps.
  std::vector<int> prompt_sizes{};
};

// Once each: decode steps, then prompts, in the scope's order. For a model that our engine cannot
// run, they are the matmuls that the plug-in would take, and may have types without a kernel.
std::vector<Request> requests_in(const GgufModel& model, const TuningScope& scope);

// A few decode matmuls, from which to learn the machine when the model is not known.
std::vector<Request> common_requests();

struct TuningWatcher {
  std::function<void(size_t index)> on_start;
  // `failure` is empty unless its trial failed.
  std::function<void(size_t index, const std::string& failure)> on_end;
};

// Measures those that have no plan, with the budget shared among them, and finishes startup.
void tune_requests(Tuner& tuner, const TuningTarget& target, const std::vector<Request>& requests,
                   const TuningWatcher& watcher);

}  // namespace dyno
