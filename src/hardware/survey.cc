#include "hardware/survey.h"

#include <hwloc.h>

#include <algorithm>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/os/resources.h"
#include "base/os/system.h"
#include "base/reporter.h"
#include "base/text.h"
#include "hardware/cgroup.h"
#include "hardware/load.h"

namespace dyno {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology load_topology() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throw Error("hwloc could not start");
  Topology topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_flags(
      raw, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_RESTRICT_TO_CPUBINDING);
  if (hwloc_topology_load(raw) != 0) throw Error("hwloc could not read the processor's layout");
  return topology;
}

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
    if (!core.cpus.empty()) cores.push_back(core);
  }
  return cores;
}

int64_t total_cache_bytes(hwloc_topology_t topology) {
  int64_t total = 0;
  for (const hwloc_obj_type_t level : {HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L4CACHE}) {
    for (hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0); cache != nullptr;
         cache = cache->next_cousin) {
      total += static_cast<int64_t>(cache->attr->cache.size);
    }
  }
  return total;
}

int64_t core_cache_bytes(hwloc_topology_t topology, hwloc_obj_type_t level) {
  hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0);
  return cache == nullptr ? 0 : static_cast<int64_t>(cache->attr->cache.size);
}

std::string cpu_name(hwloc_topology_t topology) {
  for (hwloc_obj_t object :
       {hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0), hwloc_get_root_obj(topology)}) {
    const char* name = object == nullptr ? nullptr : hwloc_obj_get_info_by_name(object, "CPUModel");
    if (name != nullptr) return std::string(trim(name));
  }
  return fmt::format("{} CPU", architecture_name());
}

}  // namespace

Properties Machine::properties() const {
  Properties all;
  all.set(fact_key::kCpu, cpu_name);
  all.set(fact_key::kOs, std::string(operating_system_name()));
  all.set(fact_key::kArch, std::string(architecture_name()));
  all.set(fact_key::kCores, placement.cores);
  all.set(fact_key::kFastCores, placement.fast_cores);
  all.set(fact_key::kSlowCores, placement.cores - placement.fast_cores);
  all.set(fact_key::kHardwareThreads, std::ssize(placement.cpus));
  all.set(fact_key::kUsableThreads, placement.max_threads);
  all.set(fact_key::kCacheBytes, cache_bytes);
  all.set(fact_key::kMemoryBytes, memory_bytes);
  if (!gpus.empty()) all.set(fact_key::kGpus, join_gpu_names(gpus));
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) {
    all.set(fact_key::kVectors, __builtin_cpu_supports("avx512f") ? "avx512" : "avx2");
  }
#endif
  note_tolerated_load(all);
  return all;
}

Machine survey_machine() {
  const Topology topology = load_topology();
  const CgroupLimits limits = read_cgroup_limits();
  const int64_t installed = installed_memory_bytes();
  return {.cpu_name = cpu_name(topology.get()),
          .placement = place_threads(list_cores(topology.get()), limits.cpus),
          .cache_bytes = total_cache_bytes(topology.get()),
          .memory_bytes = std::min(installed, limits.memory_bytes.value_or(installed)),
          .l1_bytes = core_cache_bytes(topology.get(), HWLOC_OBJ_L1CACHE),
          .l2_bytes = core_cache_bytes(topology.get(), HWLOC_OBJ_L2CACHE)};
}

Machine survey_machine_and_gpus(Reporter& reporter) {
  Machine machine = survey_machine();
  const GpuSurvey survey = survey_gpus(machine.cpu_name, machine.memory_bytes, reporter);
  machine.gpus = survey.gpus;
  machine.gpus_are_known = survey.is_complete;
  return machine;
}

int64_t free_memory_bytes() {
  const int64_t available = available_memory_bytes();
  return std::min(available, read_cgroup_limits().free_memory_bytes.value_or(available));
}

}  // namespace dyno
