#pragma once

#include <vector>

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Describes the system, and gives a row for each kernel case.
Page kernels_page(const Run& run);

// Shows how the run did against each performance target.
Page targets_page(const Run& run);

inline RunPages kernels_pages(const Run& run, Medium medium) {
  std::vector<Page> pages{kernels_page(run)};
  if (!run.targets.empty()) pages.push_back(targets_page(run));
  return with_findings(std::move(pages), run, medium);
}

}  // namespace dyno
