#pragma once

#include "commands/common/run_pages.h"
#include "results/run.h"

namespace dyno {

// Gives a row for each device.
Page devices_page(const Run& run);

// Shows the measurements behind the CPU's row.
Page cpu_probe_page(const Run& run);

inline RunPages probe_pages(const Run& run, Medium medium) {
  return with_findings({devices_page(run), cpu_probe_page(run)}, run, medium);
}

}  // namespace dyno
