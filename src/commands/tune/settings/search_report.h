#pragma once

#include <optional>
#include <string>
#include <vector>

#include "commands/tune/settings/findings.h"
#include "commands/tune/settings/request.h"
#include "results/run.h"

namespace dyno {

// What is true of a search as a whole.
struct SearchFacts {
  const SearchRequest& request;
  std::string model;
  std::string device;
  Properties backend_settings;
  std::vector<Warning> warnings;
  std::optional<SearchCost> cost;
  std::optional<GridCost> grid_cost;
  bool is_remote = false;
};

// Replaces the run's search outcome, with a result for each trial and a comparison for each duel.
void report_search(const SearchFindings& findings, const SearchFacts& facts, Run& run);

}  // namespace dyno
