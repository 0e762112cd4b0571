#pragma once

#include <string>
#include <vector>

#include "base/os/files.h"

namespace dyno {

// These counters only grow, so the difference of two readings tells what happened between them. A
// counter that the system does not have stays zero.
struct Activity {
  double busy_seconds = 0;    // This is summed over the given CPUs.
  double stolen_seconds = 0;  // The hypervisor gave this much of those CPUs to other guests.
  double own_seconds = 0;     // This process and its ended children used this much CPU time.
  double throttled_seconds = 0;
  double swapped_pages = 0;

  void add_difference(const Activity& before, const Activity& after);
};

// `root` is the folder that holds proc/ and sys/. Tests pass one of their own.
Activity read_activity(const std::vector<int>& cpus, const Path& root = "/");

// Names the setting that holds one of these CPUs below its full speed. It is empty if none does.
std::string power_saving_setting(const std::vector<int>& cpus, const Path& root = "/");

}  // namespace dyno
