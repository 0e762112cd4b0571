#include "hardware/thread_placement.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace dyno {
namespace {

// A core is fast if it has this share of the top speed. Boost-favoured cores differ from their
// neighbours by a tenth or so, and efficiency cores by far more.
constexpr double kSlowestFastCore = 0.7;

}  // namespace

ThreadPlacement place_threads(const std::vector<Core>& cores, std::optional<double> cpu_quota) {
  double top_speed = 0;
  for (const Core& core : cores) top_speed = std::max(top_speed, core.speed);

  // Going round the L3 groups spreads even a few threads over all the links to memory. The sort key
  // is: SMT sibling index, whether the core is slow, position in its L3 group, and CPU number.
  std::vector<std::tuple<size_t, bool, int, int>> order;
  std::map<std::pair<bool, int>, int> turns;
  int fast_cores = 0;
  for (const Core& core : cores) {
    const bool slow = core.speed < kSlowestFastCore * top_speed;
    if (!slow) ++fast_cores;
    const int turn = turns[{slow, core.cache_group}]++;
    for (size_t sibling = 0; sibling < core.cpus.size(); ++sibling) {
      order.emplace_back(sibling, slow, turn, core.cpus[sibling]);
    }
  }
  std::sort(order.begin(), order.end());

  ThreadPlacement placement;
  for (const auto& entry : order) placement.cpus.push_back(std::get<3>(entry));
  placement.cores = static_cast<int>(cores.size());
  placement.fast_cores = fast_cores;
  // The quota is rounded down, because a throttled thread stalls the others at the next barrier.
  const auto cpus = static_cast<double>(order.size());
  placement.max_threads = std::max(1, static_cast<int>(std::min(cpu_quota.value_or(cpus), cpus)));
  placement.default_threads = std::clamp(fast_cores, 1, placement.max_threads);
  return placement;
}

}  // namespace dyno
