#pragma once

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Names a result's test with all that tells it from others, as in "ttft in pp512 @ d4096, 4 at
// once".
std::string test_with_conditions(const Result& result);

// Shows the environments side by side, with the winner of each row. It notes its own problems.
Page sweep_page(const Run& run, Medium medium);

// Counts each environment's clear wins in that matrix. It is empty if no row has two speeds.
std::vector<std::string> sweep_conclusion(const Run& run);

// Gives the matrix, the best of the swept settings, and what each environment was.
RunPages sweep_pages(const Run& run, Medium medium);

}  // namespace dyno
