#include "base/os/resources.h"

#include <unistd.h>

namespace dyno {

int64_t installed_memory_bytes() {
  return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

double clock_ticks_to_seconds(int64_t ticks) {
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

}  // namespace dyno
