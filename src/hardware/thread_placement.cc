#include "hardware/thread_placement.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace dyno {
namespace {

// A core is fast if it has this share of the top speed. Boost-favoured cores differ from their
// neighbours by a tenth or so, and efficiency cores by far more.
constexpr double kSlowestFastCore = 0.7;

}  // namespace

std::vector<int> ThreadPlacement::telling_thread_counts() const {
  std::set<int> counts{default_threads, std::min(cores, max_threads), max_threads};
  for (int threads = 1; threads < max_threads; threads *= 2) counts.insert(threads);
  return {counts.begin(), counts.end()};
}

ThreadPlacement place_threads(const std::vector<Core>& cores, std::optional<double> cpu_quota) {
  double top_speed = 0;
  for (const Core& core : cores) top_speed = std::max(top_speed, core.speed);

  // Going round the nodes and their L3 groups spreads even a few threads over all the links to
  // memory. The sort key is: SMT sibling index, whether the core is slow, its position in its L3
  // group, that group's position in its node, and CPU number.
  std::map<std::tuple<size_t, bool, int, size_t, int>, ThreadSite> order;
  std::map<std::tuple<bool, int, int>, int> turns;
  std::map<int, std::map<int, size_t>> groups_by_node;
  int fast_cores = 0;
  for (const Core& core : cores) {
    const bool slow = core.speed < kSlowestFastCore * top_speed;
    if (!slow) ++fast_cores;
    const int turn = turns[{slow, core.node, core.cache_group}]++;
    std::map<int, size_t>& groups = groups_by_node[core.node];
    const size_t group = groups.try_emplace(core.cache_group, groups.size()).first->second;
    for (size_t sibling = 0; sibling < core.cpus.size(); ++sibling) {
      const int cpu = core.cpus[sibling];
      order[{sibling, slow, turn, group, cpu}] = {cpu, core.node, core.cache_group, slow};
    }
  }

  ThreadPlacement placement;
  for (const auto& [key, site] : order) {
    placement.cpus.push_back(site.cpu);
    placement.sites.push_back(site);
  }
  placement.cores = static_cast<int>(cores.size());
  placement.nodes = static_cast<int>(groups_by_node.size());
  placement.fast_cores = fast_cores;
  // The quota is rounded down, because a throttled thread stalls the others at the next barrier.
  const auto cpus = static_cast<double>(order.size());
  placement.max_threads = std::max(1, static_cast<int>(std::min(cpu_quota.value_or(cpus), cpus)));
  placement.default_threads = std::clamp(fast_cores, 1, placement.max_threads);
  // Containers with quotas share their CPUs, and would all pin their threads to the first ones.
  if (placement.max_threads < std::ssize(placement.cpus)) placement.unpin();
  placement.sites.resize(static_cast<size_t>(placement.max_threads));
  return placement;
}

}  // namespace dyno
