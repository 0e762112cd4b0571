#pragma once

#include <string>

#include "hardware/gpu.h"
#include "hardware/thread_placement.h"
#include "results/result.h"

namespace dyno {

// The machine as this process may use it, within its affinity and control groups.
struct Machine {
  std::string cpu_name;
  ThreadPlacement placement;
  int64_t cache_bytes = 0;  // Of all the second-level and later caches that its cores reach.
  int64_t memory_bytes = 0;
  int64_t first_cache_bytes = 0;  // Of its first core, for data; 0 if not known.
  int64_t second_cache_bytes = 0;
  std::vector<Gpu> gpus{};
  bool gpus_are_known = true;

  Properties properties() const;
};

// Call it before any thread is pinned.
Machine survey_machine();
// Slower, since it may start nvidia-smi.
Machine survey_machine_and_gpus();

// The smaller of the system's and the control group's.
int64_t free_memory_bytes();

}  // namespace dyno
