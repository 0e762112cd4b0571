#pragma once

#include <cstdint>

namespace dyno {

// The machine's physical memory, before any limit of a control group.
int64_t installed_memory_bytes();

// Converts a CPU time from the clock ticks in which /proc counts it.
double clock_ticks_to_seconds(int64_t ticks);

}  // namespace dyno
