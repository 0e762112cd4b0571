#include "hardware/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <span>

#include "base/text.h"

namespace dyno {
namespace {

// Estimates a core's relative speed from the first of these that the system reports: core type,
// scheduler capacity, maximum frequency.
double speed_of(hwloc_topology_t topology, hwloc_obj_t core) {
  const int kind = hwloc_cpukinds_get_by_cpuset(topology, core->cpuset, 0);
  unsigned count = 0;
  hwloc_info_s* facts = nullptr;
  if (kind < 0 || hwloc_cpukinds_get_info(topology, static_cast<unsigned>(kind), nullptr, nullptr,
                                          &count, &facts, 0) != 0) {
    return 1;
  }
  for (const std::string_view wanted :
       {"CoreType", "DarwinCompatible", "LinuxCapacity", "FrequencyMaxMHz"}) {
    for (const hwloc_info_s& fact : std::span(facts, count)) {
      if (fact.name != wanted) continue;
      if (wanted == "CoreType") return std::string_view(fact.value) == "IntelAtom" ? 0.5 : 1;
      if (wanted == "DarwinCompatible") return kind == 0 ? 0.5 : 1;  // Kinds go from slow to fast.
      return static_cast<double>(parse_integer(fact.value).value_or(1));
    }
  }
  return 1;
}

}  // namespace

std::vector<Core> list_cores(hwloc_topology_t topology) {
  std::vector<Core> cores;
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  for (hwloc_obj_t object = hwloc_get_obj_by_depth(topology, depth, 0); object != nullptr;
       object = object->next_cousin) {
    Core core{.cpus = {}, .speed = speed_of(topology, object)};
    for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0;
         cpu = hwloc_bitmap_next(object->cpuset, cpu)) {
      core.cpus.push_back(cpu);
    }
    if (hwloc_obj_t cache = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_L3CACHE, object)) {
      core.cache_group = static_cast<int>(cache->logical_index);
    }
    // Of several nodes near a core, such as DRAM and HBM, the first is its ordinary memory.
    core.node = std::max(0, hwloc_bitmap_first(object->nodeset));
    if (!core.cpus.empty()) cores.push_back(core);
  }
  return cores;
}

int64_t fast_core_cache_bytes(hwloc_topology* topology, int level) {
  const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
  hwloc_obj_t fastest = hwloc_get_obj_by_depth(topology, depth, 0);
  for (hwloc_obj_t core = fastest; core != nullptr; core = core->next_cousin) {
    if (speed_of(topology, core) > speed_of(topology, fastest)) fastest = core;
  }
  hwloc_obj_t cache = hwloc_get_ancestor_obj_by_type(
      topology, level == 1 ? HWLOC_OBJ_L1CACHE : HWLOC_OBJ_L2CACHE, fastest);
  if (cache == nullptr) return 0;
  return static_cast<int64_t>(cache->attr->cache.size) /
         std::max<int64_t>(1,
                           hwloc_get_nbobjs_inside_cpuset_by_depth(topology, cache->cpuset, depth));
}

}  // namespace dyno
