#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

namespace dyno {

// Splits seconds since 1970 into the date and the time of day in UTC.
std::tm utc_calendar_time(int64_t unix_time);

// Converts an RFC 3339 timestamp, such as 2026-01-01T09:30:00.123+02:00 or 2026-01-01T07:30:00Z,
// to whole seconds since 1970. Returns nothing for any other text.
std::optional<int64_t> parse_timestamp(const std::string& text);

}  // namespace dyno
