#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/tune/settings/race.h"
#include "results/advice.h"
#include "results/search_outcome.h"
#include "results/warning.h"
#include "stats/comparison.h"
#include "stats/duel.h"

// What a settings search has measured so far, and what follows from it. There is no clock and no
// engine in here.
namespace dyno {

// Two sets of settings, measured in fresh interleaved pairs.
struct HeadToHead {
  SettingsTrial baseline;
  SettingsTrial candidate;
  Duel duel{};

  // Gives nothing if either side failed or has not run.
  std::optional<Comparison> comparison(double threshold) const;
};

struct SearchFindings {
  std::vector<SettingsTrial> trials{};       // The best comes first. There is at least one.
  std::optional<HeadToHead> confirmation{};  // The defaults meet the race's winner.
  std::optional<HeadToHead> audit{};         // The full grid's best meets the chosen settings.
  bool is_finished = false;                  // The race and the confirmation were not interrupted.
  int untried_changes = 0;
  std::map<SearchStage, Warning> disturbances{};
  double threshold = kDefaultThreshold;
  // This is the share of drafted tokens that was kept, for the settings that drafted any.
  std::map<EngineSettings, double> acceptance{};

  bool any_worked() const { return trials.front().speed() > 0; }
  Disturbance disturbance_in(SearchStage stage) const;

  // Gives the settings to use, which are empty if the defaults stand. After an interrupt, they are
  // the best so far.
  EngineSettings best_settings() const;

  // Tells whether the machine was too busy for best_settings() to be believed.
  bool is_in_doubt() const;

  // Says in a sentence or two what the search found.
  Advice conclusion() const;

  // Says how speculation fared. It gives nothing if none was tried.
  std::optional<Advice> on_speculation() const;
};

// Gives, for example, "threads=8 ubatch=128", or "the defaults" for none.
std::string describe_settings(const EngineSettings& settings);

}  // namespace dyno
