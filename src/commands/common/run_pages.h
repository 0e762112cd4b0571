#pragma once

#include "render/cells.h"
#include "results/result.h"

namespace dyno {

// A run's own pages: all but its comparison, its problems and its advice.
std::vector<Page> result_pages(const Run& run);

// The ceilings first, and the common models last.
std::vector<Page> checkup_pages(const Run& run);
// A checkup's results of one command.
Run part_of(const Run& run, RunCommand command);

// Backends side by side, with the ceiling under them.
Page bench_page(const Run& run);

// Empty unless there were servers, or `--eval`.
Page latency_page(const Run& run);
Page evaluation_page(const Run& run);

// One for each test that `bench --profile` split.
std::vector<Page> profile_pages(const Run& run);

// The system, and a row for each case.
Page kernels_page(const Run& run);
Page targets_page(const Run& run);

// A row for each shape, on a page for each profile.
std::vector<Page> tune_pages(const Run& run);

// One model's memory and speeds, or a row for each of several; then what was assumed.
std::vector<Page> predict_pages(const Run& run);
Page model_ranking_page(const Run& run);

// The settings that a search tried on another engine, the best first.
Page settings_page(const Run& run);

// Environments side by side, with the winner of each row. Both have their own notes of failures.
Page sweep_page(const Run& run, Failures failures = Failures::kNoted);
Page import_page(const Run& run, size_t most_rows = 200);

// The rows that changed come first.
Page comparison_page(const Run& run);

// A probe's devices, and the measurements behind the CPU's line.
Page devices_page(const Run& run);
Page cpu_probe_page(const Run& run);

}  // namespace dyno
