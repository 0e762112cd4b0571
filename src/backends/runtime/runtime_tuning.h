#pragma once

#include "backends/backend.h"
#include "backends/runtime/runtime_process.h"

namespace dyno {

inline constexpr double kStartupBudgetSeconds = 5;

// For every pass that the workload makes.
protocol::Tune tuning_of(const Workload& workload, double budget_seconds);

// Shows the progress, and hands over each result as it comes. The runtime has saved a shape's plan
// by then. Warnings come on the last result.
void tune_on(RuntimeProcess& process, const protocol::Tune& request,
             const std::function<void(Result)>& on_result);

// Measures what the profile lacks, and says only what went wrong. The kernels can run without it,
// so it throws nothing but Interrupted.
void tune_at_startup(const Runtime& runtime, const protocol::Tune& request);

}  // namespace dyno
