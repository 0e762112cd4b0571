#include "hardware/cgroup.h"

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace dyno {
namespace {

constexpr int64_t kNoMemoryLimit = int64_t{1} << 60;  // Version 1 shows no limit as a huge one.

std::optional<int64_t> read_integer(const Path& path) {
  return parse_integer(read_file(path).value_or(""));
}

template <class Number>
void tighten(std::optional<Number>& limit, Number candidate) {
  limit = std::min(limit.value_or(candidate), candidate);
}

void read_cpu_limit(const Path& folder, CgroupLimits& limits) {
  std::optional<int64_t> quota = read_integer(folder / "cpu.cfs_quota_us");
  std::optional<int64_t> period = read_integer(folder / "cpu.cfs_period_us");
  if (const auto both = read_file(folder / "cpu.max")) {
    const std::vector<std::string_view> words = split(trim(*both), ' ');
    quota = parse_integer(words.front());
    period = parse_integer(words.back());
  }
  if (quota > 0 && period > 0) {
    tighten(limits.cpus, static_cast<double>(*quota) / static_cast<double>(*period));
    const std::string report = read_file(folder / "cpu.stat").value_or("");
    limits.throttled_seconds += 1e-6 * static_cast<double>(counter_in(report, "throttled_usec")) +
                                1e-9 * static_cast<double>(counter_in(report, "throttled_time"));
  }
}

// `anonymous_key` names the line of memory.stat that counts what cannot be reclaimed.
void read_memory_limit(const Path& limit_file, std::string_view anonymous_key,
                       CgroupLimits& limits) {
  const int64_t limit = read_integer(limit_file).value_or(kNoMemoryLimit);
  if (limit >= kNoMemoryLimit) return;
  const int64_t used =
      counter_in(read_file(limit_file.parent_path() / "memory.stat").value_or(""), anonymous_key);
  tighten(limits.memory_bytes, limit);
  tighten(limits.free_memory_bytes, std::max<int64_t>(0, limit - used));
}

}  // namespace

CgroupLimits read_cgroup_limits(const Path& root) {
  CgroupLimits limits;
  const std::string memberships = read_file(root / "proc/self/cgroup").value_or("");
  for (const std::string_view line : split(trim(memberships), '\n')) {
    // A line is ID:CONTROLLERS:PATH, with no controllers in version 2.
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3) continue;
    const Path mount = root / "sys/fs/cgroup" / fields[1];
    // In a container the mount may itself be the group, and the folders below it absent.
    Path group = Path(line.substr(fields[0].size() + fields[1].size() + 2)).relative_path();
    for (bool more = true; more; more = !group.empty(), group = group.parent_path()) {
      read_cpu_limit(mount / group, limits);
      read_memory_limit(mount / group / "memory.max", "anon", limits);
      read_memory_limit(mount / group / "memory.limit_in_bytes", "total_rss", limits);
    }
  }
  return limits;
}

}  // namespace dyno
