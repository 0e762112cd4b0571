#pragma once

#include <string>

#include "base/reporter.h"
#include "hardware/gpu.h"
#include "hardware/thread_placement.h"
#include "results/result.h"

namespace dyno {

// The machine as this process may use it, within its affinity and control groups.
struct Machine {
  std::string cpu_name;
  ThreadPlacement placement;
  int64_t cache_bytes = 0;  // This is the total of the L2, L3 and L4 caches of the usable cores.
  int64_t memory_bytes = 0;
  int64_t l1_bytes = 0;  // This is a fast core's L1 data cache, or 0 if unknown.
  int64_t l2_bytes = 0;  // This is a fast core's part of its L2, or 0 if unknown.
  std::vector<Gpu> gpus{};
  bool gpus_are_known = true;

  Properties properties() const;
};

// Call this before any thread is pinned, because it goes by the calling thread's affinity.
Machine survey_machine();
// This is slower than survey_machine(), since it may start nvidia-smi.
Machine survey_machine_and_gpus(Reporter& reporter);

// Returns the system's available memory, or the control group's if that is less.
int64_t free_memory_bytes();

}  // namespace dyno
