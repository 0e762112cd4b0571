#pragma once

#include "backends/backend.h"
#include "backends/runtime/runtime_process.h"
#include "base/reporter.h"

namespace dyno {

inline constexpr double kStartupBudgetSeconds = 5;

// Makes the request that tunes every forward pass of the workload.
protocol::Tune tuning_of(const Workload& workload, double budget_seconds);

// Shows the progress, and hands over each result as it comes. The runtime has saved a shape's plan
// by then. Warnings come on the last result.
void tune_on(RuntimeProcess& process, const protocol::Tune& request,
             const std::function<void(Result)>& on_result, Reporter& reporter);

// Tunes the shapes that the profile lacks, and reports only what went wrong. The kernels can run on
// heuristic plans, so it throws nothing but Interrupted.
void tune_at_startup(const Runtime& runtime, const protocol::Tune& request, Reporter& reporter);

}  // namespace dyno
