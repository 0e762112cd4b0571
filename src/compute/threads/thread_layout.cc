#include "compute/threads/thread_layout.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"

namespace dyno {

ThreadLayout::ThreadLayout(int threads, std::vector<ThreadSite> sites) {
  if (threads > std::ssize(sites)) sites.clear();
  sites.resize(static_cast<size_t>(threads));
  const auto group_of = [](const ThreadSite& site) {
    return std::pair(site.node, site.cache_group);
  };
  std::stable_sort(sites.begin(), sites.end(),
                   [&](const ThreadSite& left, const ThreadSite& right) {
                     return group_of(left) < group_of(right);
                   });
  int first_of_group = 0;
  for (int thread = 0; thread < threads; ++thread) {
    if (thread == 0 || sites[thread].node != sites[thread - 1].node) {
      first_threads_.push_back(thread);
    }
    threads_.push_back({sites[thread].cpu, static_cast<int>(first_threads_.size()) - 1});
    has_slow_threads_ |= sites[thread].is_slow;
    if (thread + 1 == threads || group_of(sites[thread + 1]) != group_of(sites[thread])) {
      form_teams(first_of_group, thread + 1);
      first_of_group = thread + 1;
    }
  }
  first_threads_.push_back(threads);
  for (int thread = 0; thread < threads; ++thread) add_distant_victims(thread);
}

// Threads are dealt out in turn, so that each team gets its part of the fast and the slow ones.
void ThreadLayout::form_teams(int first, int end) {
  constexpr int kLargestTeam = 8;
  const int count = divide_up(end - first, kLargestTeam);
  for (int thread = first; thread < end; ++thread) {
    const int team = (thread - first) % count;
    threads_[thread].team = teams_ + team;
    std::vector<int>& victims = threads_[thread].victims;
    for (int mate = thread; mate < end; mate += count) victims.push_back(mate);
    for (int mate = first + team; mate < thread; mate += count) victims.push_back(mate);
  }
  teams_ += count;
}

// These let work flow from a team that is held up, as by a slower link to memory.
void ThreadLayout::add_distant_victims(int thread) {
  const int first = first_thread_of(node_of(thread));
  const int count = threads_of(node_of(thread));
  std::vector<int>& victims = threads_[thread].victims;
  for (const int distance : {count / 3, 2 * count / 3}) {
    const int victim = first + (thread - first + distance) % count;
    if (std::count(victims.begin(), victims.end(), victim) == 0) victims.push_back(victim);
  }
}

// Multiples of the golden ratio spread evenly, however many are taken.
int64_t ThreadLayout::first_of_node(int64_t count, int node, int64_t turn) const {
  if (node == 0 || node == nodes()) return node == 0 ? 0 : count;
  const double place = 0.5 + static_cast<double>(turn) * std::numbers::phi;
  const auto rounding = static_cast<int64_t>((place - std::floor(place)) * size());
  return (count * first_thread_of(node) + rounding) / size();
}

}  // namespace dyno
