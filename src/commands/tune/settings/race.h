#pragma once

#include <functional>
#include <optional>

#include "backends/engine_settings.h"

// The race finds an engine's best settings in few runs. There is no clock and no engine in here.
namespace dyno {

// These are the alternatives for one thing to vary, each as a change to the defaults.
using SettingChoices = std::vector<EngineSettings>;

struct SettingsTrial {
  EngineSettings settings;
  std::vector<double> speeds{};
  std::string failure{};  // A failure rules the settings out.
  int stage = 0;          // This is the last stage of halving that it reached, or 0 for none.

  // Gives the median speed, or 0 if it failed or has not run.
  double speed() const;
  // Runs it once more and returns that speed. It gives nothing if it fails, or failed before.
  std::optional<double> sample(const std::function<double(const EngineSettings&)>& measure);
};

// Gives every allowed combination of at most one change from each choice. The defaults come first.
std::vector<EngineSettings> settings_grid(
    const std::vector<SettingChoices>& choices,
    const std::function<bool(const EngineSettings&)>& is_allowed);

// First each change runs alone. Those that are not far behind are then combined, and the most
// promising combinations go through successive halving.
class SettingsRace {
 public:
  struct Calls {
    std::function<double(const EngineSettings&)> measure;  // It gives a speed, or throws Error.
    std::function<bool(const EngineSettings&)> is_allowed;
    std::function<double()> runs_left;  // It says how many more runs the budget has room for.
  };

  SettingsRace(std::vector<SettingChoices> choices, Calls calls)
      : choices_(std::move(choices)), calls_(std::move(calls)) {}

  // If it is interrupted, the functions below still give what it has found.
  void run();

  // Orders the trials from best to worst: by the stage that they reached, and then by speed.
  std::vector<SettingsTrial> ranked_trials() const;

  // Counts the changes that the budget had no room for.
  int untried_changes() const { return untried_changes_; }

 private:
  SettingsTrial& trial_of(const EngineSettings& settings);
  std::optional<double> sample(const EngineSettings& settings);
  EngineSettings find_working_base();
  std::vector<EngineSettings> screen(const EngineSettings& base);
  void halve(const std::vector<EngineSettings>& field);

  std::vector<SettingChoices> choices_;
  Calls calls_;
  std::map<EngineSettings, SettingsTrial> trials_;
  int untried_changes_ = 0;
};

}  // namespace dyno
