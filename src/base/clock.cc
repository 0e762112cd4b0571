#include "base/clock.h"

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/os/calendar.h"

namespace dyno {

bool Deadline::has_passed() const {
  constexpr double kLongestCountedGapSeconds = 2;
  counted_seconds_ +=
      std::min(std::exchange(since_asked_, {}).seconds(), kLongestCountedGapSeconds);
  return counted_seconds_ >= allowed_seconds_;
}

std::string utc_timestamp() {
  return utc_timestamp(std::time(nullptr));
}

std::string utc_timestamp(int64_t unix_time) {
  const std::tm parts = utc_calendar_time(unix_time);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts));
  return text;
}

int64_t unix_seconds(const std::string& timestamp) {
  return parse_timestamp(timestamp).value_or(0);
}

}  // namespace dyno
