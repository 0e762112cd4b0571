#pragma once

namespace dyno {

// Where one thread runs. Sites with the same number share that NUMA node or last-level cache.
struct ThreadSite {
  static constexpr int kAnyCpu = -1;

  int cpu = kAnyCpu;
  int node = 0;
  int cache_group = 0;
  bool is_slow = false;
};

}  // namespace dyno
