#include "commands/tune/settings/findings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

std::string describe_gain(const std::optional<Comparison>& gain) {
  if (!gain) return "runs where the defaults fail";
  const std::string interval =
      gain->interval ? fmt::format(" ({:.2f}-{:.2f}x)", gain->interval->low, gain->interval->high)
                     : "";
  return fmt::format("is {:.2f}x{} as fast as with the defaults", gain->ratio, interval);
}

}  // namespace

std::string describe_settings(const EngineSettings& settings) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : settings) {
    const bool is_file = key == setting_name::kDraftModel;
    parts.push_back(fmt::format(
        "{}={}", key, is_file ? model_name_of_file(value.substr(value.rfind('/') + 1)) : value));
  }
  return parts.empty() ? "the defaults" : join(parts, " ");
}

std::optional<Comparison> HeadToHead::comparison(double threshold) const {
  if (baseline.speed() == 0 || candidate.speed() == 0) return std::nullopt;
  Comparison paired = compare_paired(duel.ratios(), threshold, 1);
  // Other commands narrow a wide interval with --precision, which a search does not take.
  if (paired.verdict == Verdict::kInconclusive && paired.interval) {
    paired.reason = "the interval reaches across the threshold. Narrow it with a larger -r.";
  }
  return paired;
}

Disturbance SearchFindings::disturbance_in(SearchStage stage) const {
  const auto found = disturbances.find(stage);
  return found == disturbances.end() ? std::nullopt : Disturbance(found->second);
}

EngineSettings SearchFindings::best_settings() const {
  if (!confirmation) return trials.front().settings;
  const SettingsTrial& winner = confirmation->candidate;
  if (!winner.failure.empty()) return {};
  const std::optional<Comparison> gain = confirmation->comparison(threshold);
  const bool is_rejected = is_finished && gain && gain->verdict != Verdict::kFaster;
  return is_rejected ? EngineSettings{} : winner.settings;
}

// A winner needs only its confirmation to be undisturbed, but the defaults stand on the whole race.
bool SearchFindings::is_in_doubt() const {
  return disturbances.contains(SearchStage::kConfirmation) ||
         (disturbances.contains(SearchStage::kSearch) &&
          (!confirmation || best_settings().empty()));
}

// Only the winner is confirmed, so the other figures are given as the race's.
std::optional<Advice> SearchFindings::on_speculation() const {
  const EngineSettings chosen = best_settings();
  // One run of the defaults is a noisy yardstick. Most other single changes make no difference.
  std::vector<double> plain_speeds;
  std::map<std::string, const SettingsTrial*> best_by_kind;
  for (const SettingsTrial& trial : trials) {
    if (trial.settings.size() <= 1 && !trial.settings.contains(setting_name::kSpeculation) &&
        trial.speed() > 0) {
      plain_speeds.push_back(trial.speed());
    }
    const bool is_alone = std::none_of(
        std::begin(kEngineSettings), std::end(kEngineSettings),
        [&](const EngineSetting& other) { return trial.settings.contains(other.key); });
    if (!trial.settings.contains(setting_name::kSpeculation) || !is_alone) continue;
    const SettingsTrial*& best = best_by_kind[trial.settings.at(setting_name::kSpeculation)];
    if (best == nullptr || trial.speed() > best->speed()) best = &trial;
  }
  if (best_by_kind.empty() || plain_speeds.empty()) return std::nullopt;
  bool all_lose = true;
  bool any_drafted = false;
  std::vector<std::string> parts;
  for (const auto& [kind, trial] : best_by_kind) {
    const double gain = trial->speed() / median(plain_speeds);
    all_lose &= gain < 1 || !acceptance.contains(trial->settings);
    if (gain == 0 || !acceptance.contains(trial->settings)) {
      parts.push_back(kind + (gain == 0 ? " failed" : " drafted nothing"));
      continue;
    }
    any_drafted = true;
    parts.push_back(fmt::format("{} was about {:.1f}x as fast, with {:.0f}% of its drafts kept",
                                kind, gain, 100 * acceptance.at(trial->settings)));
  }
  const char* verdict = all_lose && any_drafted ? "loses" : "does not clearly help";
  if (chosen.contains(setting_name::kSpeculation)) verdict = "is among the best settings";
  return Advice{AdviceCode::kSpeculation, "",
                fmt::format("Speculation {} on this workload. In a run or two by itself, {}.",
                            verdict, join(parts, "; "))};
}

Advice SearchFindings::conclusion() const {
  if (!any_worked()) {
    return {AdviceCode::kNoSettings, "", "No settings worked. The reasons are above."};
  }
  if (is_in_doubt()) {
    return {AdviceCode::kUnconfirmed, "",
            "No settings are recommended, since the machine was busy. Search again when it is "
            "idle."};
  }
  const EngineSettings settings = best_settings();
  Advice advice{AdviceCode::kDefaultsStand, "", "The defaults stand: nothing was clearly better."};
  if (!is_finished) {
    advice = {AdviceCode::kUnconfirmed, "",
              fmt::format("The best so far, not confirmed: {}.", describe_settings(settings))};
  } else if (!settings.empty()) {
    const auto gain = confirmation ? confirmation->comparison(threshold) : std::nullopt;
    advice = {AdviceCode::kBetterSettings, "",
              fmt::format("With {}, it {}.", describe_settings(settings), describe_gain(gain))};
  }
  if (untried_changes > 0) {
    advice.message += fmt::format(
        " The budget left {} of the changes untried; raise --budget-secs.", untried_changes);
  }
  return advice;
}

}  // namespace dyno
