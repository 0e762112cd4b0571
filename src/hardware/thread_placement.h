#pragma once

#include <optional>
#include <vector>

#include "base/os/thread_site.h"

namespace dyno {

struct Core {
  std::vector<int> cpus;  // These are the core's hardware threads that this process may use.
  double speed = 1;       // The unit does not matter, only the ratios between cores.
  int cache_group = 0;    // Cores that share a last-level cache have the same number.
  int node = 0;           // This is its NUMA node.
};

struct ThreadPlacement {
  // Threads take these CPUs in order: fast cores, then slow cores, then SMT siblings.
  std::vector<int> cpus;
  // These are in the same order. There are only max_threads of them.
  std::vector<ThreadSite> sites;
  int cores = 0;
  int fast_cores = 0;
  int nodes = 1;
  int default_threads = 1;  // There is one for each fast core, within the cgroup's CPU quota.
  int max_threads = 1;      // This many threads can run at once within that quota.

  // Lists the powers of two, and the counts at which the fast cores, the cores and the CPUs run
  // out.
  std::vector<int> telling_thread_counts() const;
  // Leaves the threads to the system's scheduler.
  void unpin() { sites.assign(sites.size(), {}); }
};

ThreadPlacement place_threads(const std::vector<Core>& cores, std::optional<double> cpu_quota);

}  // namespace dyno
