#include "commands/tune/settings/race.h"

#include <algorithm>

#include "measure/step_status.h"
#include "stats/halving.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

// A change survives screening with this share of the best one's speed, because a single run can be
// that far behind by bad luck alone.
constexpr double kScreeningMargin = 0.8;
// At most this many combinations enter successive halving.
constexpr size_t kMaxCandidates = 8;
// Screening keeps only this many of the most promising combinations, since they multiply.
constexpr size_t kMaxCombinations = 4096;

EngineSettings with_change(EngineSettings settings, const EngineSettings& change) {
  for (const auto& [key, value] : change) settings[key] = value;
  return settings;
}

struct Prospect {
  EngineSettings settings;
  double gain = 1;  // This assumes that each change keeps the gain that it had alone.
};

}  // namespace

double SettingsTrial::speed() const {
  return speeds.empty() || !failure.empty() ? 0 : median(speeds);
}

std::optional<double> SettingsTrial::sample(
    const std::function<double(const EngineSettings&)>& measure) {
  if (!failure.empty()) return std::nullopt;
  StepStatus outcome;
  outcome.attempt([&] { speeds.push_back(measure(settings)); });
  failure = outcome.reason;
  return outcome.is_running() ? std::optional(speeds.back()) : std::nullopt;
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

std::optional<double> SettingsRace::sample(const EngineSettings& settings) {
  return trial_of(settings).sample(calls_.measure);
}

// The defaults can fail, as when they put more on a GPU than it holds. The first change that works
// then takes their place.
EngineSettings SettingsRace::find_working_base() {
  sample({});
  if (trial_of({}).speed() > 0) return {};
  for (const SettingChoices& choice : choices_) {
    for (const EngineSettings& change : choice) {
      if (!calls_.is_allowed(change) || calls_.runs_left() < 1) continue;
      sample(change);
      if (trial_of(change).speed() > 0) return change;
    }
  }
  return {};
}

// Runs each change alone on top of `base`, and gives the most promising combinations of them.
std::vector<EngineSettings> SettingsRace::screen(const EngineSettings& base) {
  std::vector<Prospect> prospects{{base}};
  for (const SettingChoices& choice : choices_) {
    std::vector<Prospect> changes{{}};
    double best = 1;
    for (const EngineSettings& change : choice) {
      const EngineSettings settings = with_change(base, change);
      if (settings == base || !calls_.is_allowed(settings)) continue;
      if (calls_.runs_left() < 1) {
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
    combined.resize(std::min(combined.size(), kMaxCombinations));
    prospects = std::move(combined);
  }
  std::vector<EngineSettings> field;
  // Halving takes about three runs for each candidate.
  const auto room =
      static_cast<size_t>(std::clamp<double>(calls_.runs_left() / 3, 1, kMaxCandidates));
  for (const Prospect& prospect : prospects) {
    if (field.size() < room && calls_.is_allowed(prospect.settings)) {
      field.push_back(prospect.settings);
    }
  }
  return field;
}

// Each stage gives the faster half twice as many rounds, and judges them by those rounds alone,
// because the machine's speed may have changed since the stage before.
void SettingsRace::halve(const std::vector<EngineSettings>& field) {
  const HalvingRule rule{.rounds_in_stage = [](int stage) { return 1 << (stage - 1); },
                         .allows_round =
                             [&](int /*rounds_done*/, size_t candidates) {
                               return calls_.runs_left() >= static_cast<double>(candidates);
                             },
                         .score = HalvingScore::kCurrentStage};
  const auto time = [&](const EngineSettings& settings) {
    const std::optional<double> speed = sample(settings);
    return speed ? std::optional(1 / *speed) : std::nullopt;
  };
  const auto on_stage = [&](const EngineSettings& settings, int stage) {
    trial_of(settings).stage = stage;
  };
  successive_halving<EngineSettings>(field, rule, {time, on_stage});
}

void SettingsRace::run() {
  const EngineSettings base = find_working_base();
  if (trial_of(base).speed() > 0) halve(screen(base));
}

std::vector<SettingsTrial> SettingsRace::ranked_trials() const {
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
