#include "commands/traffic/capacity.h"

#include <algorithm>

namespace dyno::traffic {

CapacityFinding search_capacity(const CapacityTrials& trials, int max_users) {
  // Noise hides a difference of less than one user in this many.
  constexpr int kResolution = 20;
  int passed = 0;
  int missed = max_users + 1;
  const auto is_settled = [&] {
    return missed <= max_users && missed - passed <= std::max(1, passed / kResolution);
  };
  while (passed < max_users && !is_settled() && (passed == 0 || trials.has_time())) {
    const int users =
        missed > max_users ? std::clamp(2 * passed, 1, max_users) : (passed + missed) / 2;
    (trials.probe(users) ? passed : missed) = users;
  }
  for (int step = std::max(1, passed / kResolution); passed > 0 && !trials.confirm(passed);
       step *= 2) {
    missed = passed;
    passed = passed == 1 ? 0 : std::max(1, passed - step);
  }
  return {passed, !is_settled()};
}

}  // namespace dyno::traffic
