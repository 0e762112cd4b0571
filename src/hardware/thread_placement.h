#pragma once

#include <optional>
#include <vector>

namespace dyno {

struct Core {
  std::vector<int> cpus;  // These are the core's hardware threads that this process may use.
  double speed = 1;       // The unit does not matter, only the ratios between cores.
  int cache_group = 0;    // Cores that share a last-level cache have the same number.
};

struct ThreadPlacement {
  // Threads take these CPUs in order: fast cores, then slow cores, then SMT siblings.
  std::vector<int> cpus;
  int cores = 0;
  int fast_cores = 0;
  int default_threads = 1;  // There is one for each fast core, within the cgroup's CPU quota.
  int max_threads = 1;      // This many threads can run at once within that quota.
};

ThreadPlacement place_threads(const std::vector<Core>& cores, std::optional<double> cpu_quota);

}  // namespace dyno
