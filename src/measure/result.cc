#include "measure/result.h"

#include <fmt/core.h>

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

void Result::summarize() {
  if (samples.empty()) return;
  value = median(samples);
  interval = median_interval(samples);
}

void Run::set_results(std::vector<Result> latest) {
  results = std::move(latest);
  for (size_t index = 0; index < results.size(); ++index) {
    results[index].id = fmt::format("{}-{}", id, index + 1);
  }
}

}  // namespace dyno
