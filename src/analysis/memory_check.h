#pragma once

#include <optional>
#include <string>

#include "model/cost/model_layout.h"
#include "model/library/model_source.h"
#include "results/warning.h"

namespace dyno {

// Explains why the model and its KV cache do not fit in `free_bytes`. The text is empty if they
// fit. Repacking adds `grown_bytes` to the weights.
std::string memory_shortfall(const GgufModel& model, const CacheDemand& cache, int64_t free_bytes,
                             int64_t grown_bytes = 0);

// How our CPU engine is to hold a model in the memory that is free.
struct MemoryPlan {
  int64_t weight_limit_bytes = kNoWeightLimit;
  std::string shortfall{};  // Unless it is empty, this says why the model should not be run.
  std::optional<Warning> warning{};  // The model will run, but partly from the disk.
};

// Weights that are read in place need not fit. A synthetic model that does not fit is written only
// if that layout was asked for.
MemoryPlan plan_memory(const ModelSource& source, LayoutMode mode, const CacheDemand& cache,
                       int64_t free_bytes);

}  // namespace dyno
