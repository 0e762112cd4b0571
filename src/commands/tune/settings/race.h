#pragma once

#include <functional>
#include <optional>

#include "backends/engine_settings.h"

// Finds an engine's best settings in few runs. There is no clock and no engine in here.
namespace dyno {

// One thing to vary: each change to the defaults that is worth trying.
using SettingChoices = std::vector<EngineSettings>;

struct SettingsTrial {
  EngineSettings settings;
  std::vector<double> speeds{};
  std::string failure{};  // It rules the settings out.
  int stage = 0;          // 0 in the screening, and then how many heats it has entered.

  double speed() const;  // The median; 0 if it failed or has not run.
  // Runs it once more, unless it has failed.
  void sample(const std::function<double(const EngineSettings&)>& measure);
};

// Every way to take at most one change from each choice that `is_allowed`, the defaults first.
std::vector<EngineSettings> settings_grid(
    const std::vector<SettingChoices>& choices,
    const std::function<bool(const EngineSettings&)>& is_allowed);

// First each change runs alone. Those that are not far behind are then combined, and the most
// promising combinations go through successive halving.
class SettingsRace {
 public:
  struct Track {
    std::function<double(const EngineSettings&)> measure;  // A speed; throws Error.
    std::function<bool(const EngineSettings&)> is_allowed;
    std::function<double()> runs_left;  // That the budget has room for.
  };

  SettingsRace(std::vector<SettingChoices> choices, Track track)
      : choices_(std::move(choices)), track_(std::move(track)) {}

  // If it is interrupted, the calls below still hold.
  void run();

  // The best first: by the stage reached, then by speed.
  std::vector<SettingsTrial> step_statuses() const;

  int untried_changes() const { return untried_changes_; }  // For want of time.

 private:
  SettingsTrial& trial_of(const EngineSettings& settings);
  void sample(const EngineSettings& settings);
  EngineSettings find_working_base();
  std::vector<EngineSettings> screen(const EngineSettings& base);
  void halve(std::vector<EngineSettings> field);

  std::vector<SettingChoices> choices_;
  Track track_;
  std::map<EngineSettings, SettingsTrial> trials_;
  int untried_changes_ = 0;
};

}  // namespace dyno
