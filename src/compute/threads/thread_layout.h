#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/os/thread_site.h"

namespace dyno {

// Groups a pool's threads by what they share. The threads of a NUMA node have adjacent numbers, and
// a team is a few threads of one cache group.
class ThreadLayout {
 public:
  // The threads take the first sites. If there are too few, no thread has a site of its own.
  ThreadLayout(int threads, std::vector<ThreadSite> sites);

  int size() const { return static_cast<int>(threads_.size()); }
  int cpu_of(int thread) const { return threads_[thread].cpu; }
  bool has_slow_threads() const { return has_slow_threads_; }

  // Nodes are numbered from 0 here, whatever the system calls them.
  int nodes() const { return static_cast<int>(first_threads_.size()) - 1; }
  int node_of(int thread) const { return threads_[thread].node; }
  int first_thread_of(int node) const { return first_threads_[node]; }
  int threads_of(int node) const { return first_threads_[node + 1] - first_threads_[node]; }
  // Divides `count` items among the nodes, by their threads, and returns the first of `node`, which
  // may be nodes(). Each `turn` rounds otherwise, so that the remainders even out over many.
  int64_t first_of_node(int64_t count, int node, int64_t turn) const;

  int teams() const { return teams_; }
  int team_of(int thread) const { return threads_[thread].team; }
  // Lists the threads whose shares this one works on: its own, its team's, and at most two others
  // of its node. The list does not grow with the machine.
  std::span<const int> victims_of(int thread) const { return threads_[thread].victims; }

 private:
  struct Thread {
    int cpu = ThreadSite::kAnyCpu;
    int node = 0;
    int team = 0;
    std::vector<int> victims{};
  };

  void form_teams(int first, int end);
  void add_distant_victims(int thread);

  std::vector<Thread> threads_;
  std::vector<int> first_threads_;  // [node], followed by the number of threads.
  int teams_ = 0;
  bool has_slow_threads_ = false;
};

}  // namespace dyno
