#pragma once

#include <cstdint>
#include <vector>

#include "hardware/thread_placement.h"

struct hwloc_topology;

// Reads the cores out of a topology that hwloc has loaded.
namespace dyno {

std::vector<Core> list_cores(hwloc_topology* topology);

// Returns a performance core's part of its L1 data cache or its L2, or 0 if that is unknown. On
// Apple's processors the first cores are the slow ones, and a cluster shares its L2.
int64_t fast_core_cache_bytes(hwloc_topology* topology, int level);

}  // namespace dyno
