#pragma once

#include <optional>
#include <vector>

namespace dyno {

struct Core {
  std::vector<int> cpus;  // Its hardware threads that this process may use.
  double speed = 1;       // In any unit; only ratios between cores count.
  int cache_group = 0;    // Cores that share a last-level cache.
};

struct ThreadPlacement {
  // In the order that threads take them: fast cores, slow cores, then second hardware threads.
  std::vector<int> cpus;
  int cores = 0;
  int fast_cores = 0;
  int default_threads = 1;  // One for each fast core, within the quota.
  int most_threads = 1;     // That can run at once, within the quota.
};

ThreadPlacement place_threads(const std::vector<Core>& cores, std::optional<double> cpu_quota);

}  // namespace dyno
