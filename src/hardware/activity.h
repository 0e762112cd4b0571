#pragma once

#include <string>
#include <vector>

#include "base/os/files.h"

namespace dyno {

// Counters that only grow; the difference of two readings tells what happened between. Where the
// system has no such counter, it stays zero.
struct Activity {
  double busy_seconds = 0;    // Summed over the given CPUs.
  double stolen_seconds = 0;  // By the hypervisor, from those CPUs.
  double own_seconds = 0;     // This process's CPU time, with that of its ended children.
  double throttled_seconds = 0;
  double swapped_pages = 0;

  void add_difference(const Activity& before, const Activity& after);
};

// `root` holds proc/ and sys/.
Activity read_activity(const std::vector<int>& cpus, const Path& root = "/");

// The setting that holds one of these CPUs below its full speed; empty when none does.
std::string power_saving_setting(const std::vector<int>& cpus, const Path& root = "/");

}  // namespace dyno
