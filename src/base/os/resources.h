#pragma once

#include <cstdint>

namespace dyno {

// The machine's physical memory, before any limit of a control group.
int64_t installed_memory_bytes();

// Raises the soft limit on open files to `count`, or as far towards it as the hard limit allows.
// Returns the limit that then holds.
int64_t allow_open_files(int64_t count);

// Converts a CPU time from the clock ticks in which /proc counts it.
double clock_ticks_to_seconds(int64_t ticks);

}  // namespace dyno
