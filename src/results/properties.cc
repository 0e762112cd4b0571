#include "results/properties.h"

#include <fmt/format.h>

#include <cmath>

namespace dyno {

std::string property_text(const Properties& properties, const std::string& name) {
  const auto found = properties.find(name);
  if (found == properties.end()) return "";
  return std::visit([](const auto& value) { return fmt::format("{}", value); }, found->second);
}

std::optional<double> property_number(const Properties& properties, const std::string& name) {
  const auto found = properties.find(name);
  if (found == properties.end()) return std::nullopt;
  if (const auto* whole = std::get_if<int64_t>(&found->second)) return static_cast<double>(*whole);
  const auto* number = std::get_if<double>(&found->second);
  return number == nullptr ? std::nullopt : std::optional(*number);
}

std::optional<double> Properties::get(Key<double> key) const {
  return property_number(*this, key.name);
}

std::optional<int64_t> Properties::get(Key<int64_t> key) const {
  constexpr double kBeyondInt64 = 0x1p63;
  const auto found = find(key.name);
  if (found == end()) return std::nullopt;
  if (const auto* whole = std::get_if<int64_t>(&found->second)) return *whole;
  const auto* number = std::get_if<double>(&found->second);
  if (number == nullptr || !(std::abs(*number) < kBeyondInt64)) return std::nullopt;
  return std::llround(*number);
}

std::optional<bool> Properties::get(Key<bool> key) const {
  const auto found = find(key.name);
  const bool* value = found == end() ? nullptr : std::get_if<bool>(&found->second);
  return value == nullptr ? std::nullopt : std::optional(*value);
}

std::optional<std::string> Properties::get(Key<std::string> key) const {
  const auto found = find(key.name);
  const auto* value = found == end() ? nullptr : std::get_if<std::string>(&found->second);
  return value == nullptr ? std::nullopt : std::optional(*value);
}

}  // namespace dyno
