#include "results/result.h"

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

bool Result::ran_on_cpu() const {
  return metrics.text(metric_key::kRanOn) == "cpu";
}

void Result::record_load(const Disturbance& disturbance) {
  if (is_disturbed()) return;
  metrics.set(metric_key::kDisturbed, disturbance.has_value());
  if (disturbance) warnings.insert(warnings.begin(), *disturbance);
}

Disturbance Result::disturbance() const {
  const std::optional<bool> is_marked = metrics.get(metric_key::kDisturbed);
  if (is_marked == false) return std::nullopt;
  // Results from before this metric existed show a disturbance only by the `other-load` warning.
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
  label = label_without_secrets(label);
  reason = without_secrets(reason);
  for (Warning& warning : warnings) warning.message = without_secrets(warning.message);
}

Comparison comparing(Comparison comparison, const Result& baseline, const Result& candidate) {
  comparison.test = candidate.test.name();
  comparison.baseline = baseline.id;
  comparison.candidate = candidate.id;
  return comparison;
}

std::string label_without_secrets(const std::string& label) {
  return label.find('=') == std::string::npos ? label : without_secrets(label);
}

}  // namespace dyno
