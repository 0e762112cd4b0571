#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "results/test_name.h"
#include "results/vocabulary.h"

// What `tune` says about another engine's settings. search_rows.h gives the form in JSON.
namespace dyno {

enum class SearchStage {
  kSearch,        // Many settings race each other.
  kConfirmation,  // The winner meets the defaults in fresh paired rounds.
  kAudit,         // The chosen settings meet the best of the full grid.
  kOther
};

std::string_view name_of(SearchStage stage);

// One set of settings, as it was measured in one stage.
struct SearchTrial {
  std::string result;  // This is the id of the result that has its samples.
  OpenEnum<SearchStage> stage;
  std::string changes;  // This lists the settings that differ from the engine's defaults.
};

struct SearchCost {
  int64_t runs = 0;
  double seconds = 0;
};

struct GridCost {
  int64_t size = 0;  // This is the number of combinations of settings.
  double seconds = 0;
};

struct SearchOutcome {
  std::string model;
  std::string backend{};  // This is the backend's kind.
  std::string label{};    // This is the user's name for the backend, or is empty.
  TestName test{};
  int64_t depth = 0;
  OpenEnum<Unit> unit{};
  // The confirmation and the audit come first, and then the search's trials, from best to worst.
  std::vector<SearchTrial> trials{};
  std::optional<SearchCost> cost{};     // It is absent if the search was interrupted.
  std::optional<GridCost> grid_cost{};  // It is absent unless an audit ran the full grid.
};

}  // namespace dyno
