#include "hardware/survey.h"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/resources.h"
#include "base/os/system.h"
#include "base/reporter.h"
#include "base/text.h"
#include "hardware/cgroup.h"
#include "hardware/load.h"
#include "hardware/topology.h"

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
  if (placement.nodes > 1) all.set(fact_key::kNumaNodes, placement.nodes);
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
  ThreadPlacement placement = place_threads(list_cores(topology.get()), limits.cpus);
  if (environment_variable("LLM_DYNO_PIN") == "0") placement.unpin();
  return {.cpu_name = cpu_name(topology.get()),
          .placement = std::move(placement),
          .cache_bytes = total_cache_bytes(topology.get()),
          .memory_bytes = std::min(installed, limits.memory_bytes.value_or(installed)),
          .l1_bytes = fast_core_cache_bytes(topology.get(), 1),
          .l2_bytes = fast_core_cache_bytes(topology.get(), 2)};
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
