#pragma once

#include <optional>
#include <vector>

// What Linux shows in /proc, macOS gives through these calls. They exist only there, so call them
// under `if constexpr (kIsMacos)`.
namespace dyno {

#if defined(__APPLE__)
inline constexpr bool kIsMacos = true;
#else
inline constexpr bool kIsMacos = false;
#endif

namespace darwin {

struct Process {
  int parent;
  double cpu_seconds;  // This includes the children that the process has waited for.
  bool is_stopped;
};

std::vector<int> process_ids();
// Returns nothing if the process has ended, or is another user's.
std::optional<Process> read_process(int process);
bool listens_on(int process, int port);

// These two count from the system's start. The first is summed over all CPUs.
double busy_seconds();
double swapped_bytes();

}  // namespace darwin
}  // namespace dyno
