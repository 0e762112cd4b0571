#include "measure/disturbances.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace dyno {
namespace {

// The kernel's counters advance in hundredths of a second, so a shorter time proves nothing.
constexpr double kNoticeableSeconds = 0.1;
// A warning is given if the hypervisor steals more than this share of the CPU time.
constexpr double kStolenShare = 0.02;
// A warning is given if a CPU quota throttles the run for more than this share of its time.
constexpr double kThrottledShare = 0.01;
// A warning is given if the system swaps more than this many pages.
constexpr double kSwappedPages = 256;
// A warning is given if times rise or fall steadily by this factor.
constexpr double kDrift = 1.05;

}  // namespace

std::vector<Warning> disturbance_warnings(const Conditions& conditions) {
  const Activity& activity = conditions.activity;
  const auto exceeds = [&](double seconds, double share) {
    return seconds > std::max(kNoticeableSeconds, share * conditions.seconds);
  };
  const auto percent = [&](double seconds) { return 100 * seconds / conditions.seconds; };
  std::vector<Warning> warnings;
  if (exceeds(activity.stolen_seconds, kStolenShare * conditions.cpus)) {
    warnings.push_back(
        {WarningCode::kCpuSteal,
         fmt::format("the hypervisor gave {:.0f}% of this machine's CPU time to other "
                     "guests. Use dedicated cores, or trust only paired comparisons.",
                     percent(activity.stolen_seconds) / conditions.cpus)});
  }
  if (exceeds(activity.throttled_seconds, kThrottledShare)) {
    warnings.push_back({WarningCode::kCgroupThrottling,
                        fmt::format("the control group's CPU quota held threads back for {:.1f} s. "
                                    "Lower -t, or raise the quota.",
                                    activity.throttled_seconds)});
  }
  if (!conditions.power_saving.empty()) {
    warnings.push_back({WarningCode::kPowerSaving,
                        fmt::format("{} holds the processor's clock down. Choose the performance "
                                    "profile, as with 'cpupower frequency-set -g performance'.",
                                    conditions.power_saving)});
  }
  if (activity.swapped_pages > kSwappedPages) {
    warnings.push_back({WarningCode::kSwapping,
                        fmt::format("the system swapped {:.0f} pages during the run. Close other "
                                    "programs, or use a smaller model.",
                                    activity.swapped_pages)});
  }
  return warnings;
}

std::optional<Warning> drift_warning(const std::vector<std::vector<double>>& times_by_row) {
  // The median over the rows stands for the machine. Only rounds that every row had are used.
  size_t rounds = SIZE_MAX;
  for (const std::vector<double>& times : times_by_row) rounds = std::min(rounds, times.size());
  if (times_by_row.empty() || rounds == 0) return std::nullopt;
  std::vector<std::vector<double>> relative(rounds);
  for (const std::vector<double>& times : times_by_row) {
    const double usual = median(times);
    for (size_t round = 0; round < rounds; ++round) relative[round].push_back(times[round] / usual);
  }
  std::vector<double> machine(rounds);
  std::transform(relative.begin(), relative.end(), machine.begin(), median);
  const double change = steady_trend(machine).value_or(1);
  if (change < kDrift && change > 1 / kDrift) return std::nullopt;
  return Warning{
      WarningCode::kDrift,
      fmt::format("times {} by {:.0f}% over the run, as when a machine {}.",
                  change > 1 ? "rose" : "fell", 100 * std::abs(change - 1),
                  change > 1 ? "heats up or gets busier. Try --cooldown 10, on an idle machine"
                             : "is still settling. Wait until it is idle, and run again")};
}

}  // namespace dyno
