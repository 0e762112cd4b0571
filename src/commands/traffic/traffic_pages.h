#pragma once

#include <string>
#include <vector>

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// The results of one backend at one load.
struct TrafficLine {
  std::string label;
  std::string load;
  std::vector<const Result*> results{};

  // Gives null if there is no such result. `turns` tells the two `ttft` results apart.
  const Result* find(FixedTest test, std::string_view turns = "") const;
  std::vector<const Result*> turns() const;
};

std::vector<TrafficLine> traffic_lines(const Run& run);

RunPages traffic_pages(const Run& run, Medium medium);

}  // namespace dyno
