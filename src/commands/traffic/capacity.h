#pragma once

#include <functional>

namespace dyno::traffic {

struct CapacityFinding {
  int users = 0;                // It is 0 if even one user is beyond the limits.
  bool is_lower_bound = false;  // One more user was not shown to be too many.
};

struct CapacityTrials {
  // Each of these two runs fresh requests, and says whether they stayed within the limits.
  std::function<bool(int users)> probe;
  std::function<bool(int users)> confirm;
  std::function<bool()> has_time;
};

// Doubles the users until they are too many, and then bisects. A load that passed may have been
// lucky, so the answer is confirmed, and is lowered until that succeeds.
CapacityFinding search_capacity(const CapacityTrials& trials, int max_users);

}  // namespace dyno::traffic
