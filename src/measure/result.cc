#include "measure/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace dyno {
namespace {

constexpr std::array<std::string_view, 5> kStatusNames{"ok", "unavailable", "error", "timeout",
                                                       "skipped"};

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
}

const Result* Run::find_result(const std::string& result_id) const {
  for (const Result& result : results) {
    if (result.id == result_id) return &result;
  }
  return nullptr;
}

}  // namespace dyno
