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
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  gmtime_r(&now, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace dyno
