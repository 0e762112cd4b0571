#include "base/os/calendar.h"

#include <cstring>

namespace dyno {

std::tm utc_calendar_time(int64_t unix_time) {
  const std::time_t moment = unix_time;
  std::tm parts{};
  gmtime_r(&moment, &parts);
  return parts;
}

std::optional<int64_t> parse_timestamp(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  rest += std::strspn(rest, ".0123456789");
  std::tm zone{};
  if (*rest != 'Z' && strptime(rest, "%z", &zone) == nullptr) return std::nullopt;
  return timegm(&parts) - zone.tm_gmtoff;
}

}  // namespace dyno
