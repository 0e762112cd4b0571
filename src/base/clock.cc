#include "base/clock.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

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
  const std::time_t moment = unix_time;
  std::tm parts{};
  gmtime_r(&moment, &parts);
  std::string text(32, '\0');
  text.resize(std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts));
  return text;
}

int64_t unix_seconds(const std::string& timestamp) {
  std::tm parts{};
  return strptime(timestamp.c_str(), "%Y-%m-%dT%H:%M:%SZ", &parts) == nullptr ? 0 : timegm(&parts);
}

}  // namespace dyno
