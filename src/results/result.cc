#include "results/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <climits>

#include "base/secrets.h"

namespace dyno {

void Result::summarize() {
  if (samples.empty()) return;
  value = median(samples);
  interval = median_interval(samples);
}

bool Result::has_warning(WarningCode code) const {
  return std::any_of(warnings.begin(), warnings.end(),
                     [&](const Warning& warning) { return warning.code == code; });
}

std::optional<SpeedTest> Result::speed_test() const {
  if (test.speed() == nullptr) return std::nullopt;
  const auto count = [](int64_t number) {
    return static_cast<int>(std::min<int64_t>(number, INT_MAX));
  };
  return SpeedTest{test.speed()->phase, test.speed()->tokens, count(depth),
                   count(settings.get(setting_key::kParallel).value_or(1))};
}

void Result::record_load(const Disturbance& disturbance) {
  if (is_disturbed()) return;
  metrics.set(metric_key::kDisturbed, disturbance.has_value());
  if (disturbance) warnings.insert(warnings.begin(), *disturbance);
}

Disturbance Result::disturbance() const {
  const std::optional<bool> is_marked = metrics.get(metric_key::kDisturbed);
  if (is_marked == false) return std::nullopt;
  // Releases that did not record the metric warned only of other programs.
  const auto cause = std::find_if(warnings.begin(), warnings.end(), [&](const Warning& warning) {
    return is_marked.has_value() || warning.code == WarningCode::kOtherLoad;
  });
  return cause == warnings.end() ? std::nullopt : Disturbance(*cause);
}

bool Result::had_load_checked() const {
  return metrics.has(metric_key::kDisturbed);
}

void Result::hide_secrets() {
  remember_secrets_in(settings.text(setting_key::kCommand));
  for (Properties* properties : {&settings, &metrics}) {
    for (auto& entry : *properties) {
      if (auto* text = std::get_if<std::string>(&entry.second)) *text = without_secrets(*text);
    }
  }
  // A prediction is labelled with its engine's command.
  if (label.find('=') != std::string::npos) label = without_secrets(label);
  reason = without_secrets(reason);
  for (Warning& warning : warnings) warning.message = without_secrets(warning.message);
}

Comparison comparing(Comparison comparison, const Result& baseline, const Result& candidate) {
  comparison.test = candidate.test.name();
  comparison.baseline = baseline.id;
  comparison.candidate = candidate.id;
  return comparison;
}

void Run::set_results(std::vector<Result> latest) {
  results = std::move(latest);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index].id = fmt::format("{}-{}", id, index + 1);
  }
  hide_secrets();
}

void Run::hide_secrets() {
  for (const std::string& argument : arguments) remember_secrets_in(argument);
  for (Result& result : results) result.hide_secrets();
  for (std::vector<std::string>* texts : {&arguments, &assumptions, &differences}) {
    for (std::string& text : *texts) text = without_secrets(text);
  }
  for (Advice& one : advice) one.message = without_secrets(one.message);
}

void Run::withhold_disturbed_verdicts() {
  if (!disturbance()) return;
  for (Comparison& comparison : comparisons) {
    if (comparison.confirmed || (!find_result(comparison.baseline)->is_disturbed() &&
                                 !find_result(comparison.candidate)->is_disturbed())) {
      continue;
    }
    comparison.verdict = Verdict::kInconclusive;
    comparison.reason = "the machine was busy. Compare again when it is idle.";
  }
}

Disturbance Run::disturbance() const {
  for (const Result& result : results) {
    if (Disturbance found = result.disturbance()) return found;
  }
  return std::nullopt;
}

const Result* Run::find_result(const std::string& result_id) const {
  for (const Result& result : results) {
    if (result.id == result_id) return &result;
  }
  return nullptr;
}

}  // namespace dyno
