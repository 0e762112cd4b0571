#pragma once

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Shows the environments side by side, with the winner of each row. It notes its own problems.
Page sweep_page(const Run& run, Failures failures);

inline RunPages sweep_pages(const Run& run, Medium medium) {
  return {.results = {sweep_page(run, failures_in(medium))}};
}

}  // namespace dyno
