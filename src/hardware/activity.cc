#include "hardware/activity.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/darwin.h"
#include "base/os/process.h"
#include "base/os/resources.h"
#include "base/text.h"
#include "base/units.h"
#include "hardware/apple.h"
#include "hardware/cgroup.h"

namespace dyno {
namespace {

// /proc/stat has lines of "cpu3 USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...", in clock
// ticks.
void read_cpu_times(const std::vector<int>& cpus, const Path& root, Activity& activity) {
  const std::string report = read_file(root / "proc/stat").value_or("");
  for (const std::string_view line : split(report, '\n')) {
    if (!line.starts_with("cpu")) continue;
    const std::vector<std::string_view> words = split(line, ' ');
    const int64_t cpu = parse_integer(words[0].substr(3)).value_or(-1);
    if (words.size() < 9 || std::find(cpus.begin(), cpus.end(), cpu) == cpus.end()) continue;
    const auto seconds = [&](size_t index) {
      return clock_ticks_to_seconds(parse_integer(words[index]).value_or(0));
    };
    activity.busy_seconds += seconds(1) + seconds(2) + seconds(3);
    activity.stolen_seconds += seconds(8);
  }
}

}  // namespace

void Activity::add_difference(const Activity& before, const Activity& after) {
  for (const auto counter :
       {&Activity::busy_seconds, &Activity::stolen_seconds, &Activity::own_seconds,
        &Activity::throttled_seconds, &Activity::swapped_pages}) {
    this->*counter += after.*counter - before.*counter;
  }
}

Activity read_activity(const std::vector<int>& cpus, const Path& root) {
  const std::string memory = read_file(root / "proc/vmstat").value_or("");
  Activity activity{.own_seconds = own_cpu_seconds(),
                    .throttled_seconds = read_cgroup_limits(root).throttled_seconds,
                    .swapped_pages = static_cast<double>(counter_in(memory, "pswpin") +
                                                         counter_in(memory, "pswpout"))};
  read_cpu_times(cpus, root, activity);
  if constexpr (kIsMacos) {
    activity.busy_seconds = darwin::busy_seconds();
    activity.swapped_pages = darwin::swapped_bytes() / (4 * kKibibyte);
  }
  return activity;
}

std::string power_saving_setting(const std::vector<int>& cpus, const Path& root) {
  if (kIsMacos && is_in_low_power_mode()) return "Low Power Mode";
  for (const int cpu : cpus) {
    const auto setting = [&](const char* name) {
      const Path path = root / fmt::format("sys/devices/system/cpu/cpu{}/cpufreq", cpu) / name;
      return std::string(trim(read_file(path).value_or("")));
    };
    const std::string governor = setting("scaling_governor");
    if (governor != "powersave" && governor != "conservative") continue;
    // Where the processor picks its own clock, "powersave" is the usual governor, and only the
    // preference says whether it holds back.
    const std::string preference = setting("energy_performance_preference");
    if (preference.empty()) return fmt::format("the '{}' governor", governor);
    if (preference.ends_with("power")) return fmt::format("the energy preference '{}'", preference);
  }
  return "";
}

}  // namespace dyno
