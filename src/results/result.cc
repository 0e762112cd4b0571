#include "results/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/secrets.h"

namespace dyno {
namespace {

constexpr std::array<std::string_view, 5> kStatusNames{"ok", "unavailable", "error", "timeout",
                                                       "skipped"};
constexpr const char* kDisturbedMetric = "disturbed";

}  // namespace

std::string_view status_name(Status status) {
  return kStatusNames.at(static_cast<size_t>(status));
}

Status parse_status(std::string_view name) {
  for (size_t index = 0; index < kStatusNames.size(); ++index) {
    if (kStatusNames[index] == name) return static_cast<Status>(index);
  }
  return Status::kError;
}

std::string property_text(const Properties& properties, const std::string& key) {
  const auto found = properties.find(key);
  if (found == properties.end()) return "";
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, found->second);
}

std::optional<double> property_number(const Properties& properties, const std::string& key) {
  const auto found = properties.find(key);
  if (found == properties.end()) return std::nullopt;
  if (const auto* whole = std::get_if<int64_t>(&found->second)) return static_cast<double>(*whole);
  const auto* number = std::get_if<double>(&found->second);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

void Result::summarize() {
  if (samples.empty()) return;
  value = median(samples);
  interval = median_interval(samples);
}

bool Result::has_warning(std::string_view code) const {
  return std::any_of(warnings.begin(), warnings.end(),
                     [&](const Warning& warning) { return warning.code == code; });
}

void Result::record_load(const Disturbance& disturbance) {
  if (is_disturbed()) return;
  metrics[kDisturbedMetric] = disturbance.has_value();
  if (disturbance) warnings.insert(warnings.begin(), *disturbance);
}

Disturbance Result::disturbance() const {
  const auto metric = metrics.find(kDisturbedMetric);
  if (metric != metrics.end() && metric->second != Property(true)) return std::nullopt;
  // Releases that did not record the metric warned only of other programs.
  const auto cause = std::find_if(warnings.begin(), warnings.end(), [&](const Warning& warning) {
    return metric != metrics.end() || warning.code == "other-load";
  });
  return cause == warnings.end() ? std::nullopt : Disturbance(*cause);
}

bool Result::had_load_checked() const {
  return metrics.contains(kDisturbedMetric);
}

void Result::hide_secrets() {
  remember_secrets_in(property_text(settings, "command"));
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
  comparison.test = candidate.test;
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
