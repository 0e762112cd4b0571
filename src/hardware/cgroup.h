#pragma once

#include <optional>

#include "base/os/files.h"

namespace dyno {

// The tightest limits of this process's control groups and their ancestors, version 1 or 2.
struct CgroupLimits {
  std::optional<double> cpus;
  std::optional<int64_t> memory_bytes;
  std::optional<int64_t> free_memory_bytes;  // File cache counts as free.
  double throttled_seconds = 0;              // The CPU quota has stalled it this long so far.
};

// `root` is the folder that holds proc/ and sys/. Tests pass one of their own.
CgroupLimits read_cgroup_limits(const Path& root = "/");

}  // namespace dyno
