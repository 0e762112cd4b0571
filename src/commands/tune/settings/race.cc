#include "commands/tune/settings/race.h"

#include <algorithm>

#include "measure/step_status.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

// One run can be this far behind by bad luck alone.
constexpr double kScreeningMargin = 0.8;
constexpr size_t kLargestField = 8;
constexpr size_t kMostCombinations = 4096;

EngineSettings with_change(EngineSettings settings, const EngineSettings& change) {
  for (const auto& [key, value] : change) settings[key] = value;
  return settings;
}

struct Prospect {
  EngineSettings settings;
  double gain = 1;  // If each change keeps the gain that it had alone.
};

}  // namespace

double SettingsTrial::speed() const {
  return speeds.empty() || !failure.empty() ? 0 : median(speeds);
}

void SettingsTrial::sample(const std::function<double(const EngineSettings&)>& measure) {
  if (!failure.empty()) return;
  StepStatus step_status;
  step_status.attempt([&] { speeds.push_back(measure(settings)); });
  failure = step_status.reason;
}

std::vector<EngineSettings> settings_grid(
    const std::vector<SettingChoices>& choices,
    const std::function<bool(const EngineSettings&)>& is_allowed) {
  std::vector<EngineSettings> grid(1);
  for (const SettingChoices& choice : choices) {
    for (const EngineSettings& settings : std::vector(grid)) {
      for (const EngineSettings& change : choice) grid.push_back(with_change(settings, change));
    }
  }
  std::erase_if(grid, std::not_fn(is_allowed));
  return grid;
}

SettingsTrial& SettingsRace::trial_of(const EngineSettings& settings) {
  return trials_.try_emplace(settings, SettingsTrial{settings}).first->second;
}

void SettingsRace::sample(const EngineSettings& settings) {
  trial_of(settings).sample(track_.measure);
}

// Defaults can fail, as when they put more on a GPU than it holds.
EngineSettings SettingsRace::find_working_base() {
  sample({});
  if (trial_of({}).speed() > 0) return {};
  for (const SettingChoices& choice : choices_) {
    for (const EngineSettings& change : choice) {
      if (!track_.is_allowed(change) || track_.runs_left() < 1) continue;
      sample(change);
      if (trial_of(change).speed() > 0) return change;
    }
  }
  return {};
}

std::vector<EngineSettings> SettingsRace::screen(const EngineSettings& base) {
  std::vector<Prospect> prospects{{base}};
  for (const SettingChoices& choice : choices_) {
    std::vector<Prospect> changes{{}};
    double best = 1;
    for (const EngineSettings& change : choice) {
      const EngineSettings settings = with_change(base, change);
      if (settings == base || !track_.is_allowed(settings)) continue;
      if (track_.runs_left() < 1) {
        ++untried_changes_;
        continue;
      }
      sample(settings);
      changes.push_back({change, trial_of(settings).speed() / trial_of(base).speed()});
      best = std::max(best, changes.back().gain);
    }
    std::erase_if(changes, [&](const Prospect& one) { return one.gain < kScreeningMargin * best; });
    std::vector<Prospect> combined;
    for (const Prospect& prospect : prospects) {
      for (const Prospect& change : changes) {
        combined.push_back(
            {with_change(prospect.settings, change.settings), prospect.gain * change.gain});
      }
    }
    std::stable_sort(
        combined.begin(), combined.end(),
        [](const Prospect& left, const Prospect& right) { return left.gain > right.gain; });
    combined.resize(std::min(combined.size(), kMostCombinations));
    prospects = std::move(combined);
  }
  std::vector<EngineSettings> field;
  // Halving takes about three runs for each entrant.
  const auto room =
      static_cast<size_t>(std::clamp<double>(track_.runs_left() / 3, 1, kLargestField));
  for (const Prospect& prospect : prospects) {
    if (field.size() < room && track_.is_allowed(prospect.settings)) {
      field.push_back(prospect.settings);
    }
  }
  return field;
}

// Each heat gives the faster half twice the runs, in turns, and judges them by those alone: the
// machine's speed may have moved since the heat before.
void SettingsRace::halve(std::vector<EngineSettings> field) {
  for (int stage = 1, rounds = 1; !field.empty(); ++stage, rounds *= 2) {
    std::map<EngineSettings, std::vector<double>> heat;
    for (int round = 0; round < rounds; ++round) {
      if (track_.runs_left() < static_cast<double>(field.size())) break;
      for (const EngineSettings& settings : field) {
        sample(settings);
        const SettingsTrial& trial = trial_of(settings);
        heat[settings].push_back(trial.failure.empty() ? trial.speeds.back() : 0);
      }
      std::reverse(field.begin(), field.end());
    }
    if (heat.empty()) return;
    std::erase_if(field, [&](const EngineSettings& one) { return trial_of(one).speed() == 0; });
    for (const EngineSettings& settings : field) trial_of(settings).stage = stage;
    std::stable_sort(field.begin(), field.end(), [&](const auto& left, const auto& right) {
      return median(heat.at(left)) > median(heat.at(right));
    });
    field.resize((field.size() + 1) / 2);
    for (const EngineSettings& settings : field) trial_of(settings).stage = stage + 1;
    if (field.size() == 1) return;
  }
}

void SettingsRace::run() {
  const EngineSettings base = find_working_base();
  if (trial_of(base).speed() > 0) halve(screen(base));
}

std::vector<SettingsTrial> SettingsRace::step_statuses() const {
  std::vector<SettingsTrial> all;
  for (const auto& entry : trials_) {
    if (entry.second.speed() > 0 || !entry.second.failure.empty()) all.push_back(entry.second);
  }
  const auto order = [](const SettingsTrial& trial) {
    return std::tuple(trial.speed() > 0, trial.stage, trial.speed());
  };
  std::stable_sort(all.begin(), all.end(),
                   [&](const auto& left, const auto& right) { return order(left) > order(right); });
  return all;
}

}  // namespace dyno
