#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <thread>
#include <vector>

#include "compute/threads/thread_layout.h"

namespace dyno {

// Another library's threads, such as ggml's.
struct BorrowedThreads {
  int count;
  int max_running;  // If fewer than all can run at once, idle ones yield instead of spinning.
};

// A pool of pinned threads for work that comes in steps of microseconds. The calling thread is
// thread 0.
//
// The caller announces a step on one cache line, from which each thread works out its own share of
// the tasks. The step ends when its tasks are done, so it never waits for a thread that holds none.
class ThreadPool {
  using Call = void (*)(const void* body, int64_t first, int64_t end, int thread);

 public:
  // One thread's part in one step.
  struct Turn {
    int thread = 0;
    uint32_t generation = 0;
    const void* body = nullptr;
    Call call = nullptr;  // Null tells the workers to end.
    // These tasks are divided among these threads.
    int64_t first_task = 0;
    int64_t tasks = 0;
    int first_thread = 0;
    int threads = 0;
    std::span<const int> victims{};  // These shares are still to be visited.
    int64_t unreported_tasks = 0;
  };

  // A Simulator plays each step in place of real threads, with join and advance. Tests use one to
  // divide work as a larger machine would.
  using Simulator = std::function<void(ThreadPool&)>;

  // The threads are pinned to the first of the sites for the life of the pool. With more threads
  // than sites, none is pinned, and idle threads yield instead of spinning.
  ThreadPool(int threads, const std::vector<ThreadSite>& sites, Simulator simulator = {});
  // This pool starts no threads. See lend.
  explicit ThreadPool(BorrowedThreads threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return layout_.size(); }
  const ThreadLayout& layout() const { return layout_; }

  // Each borrowed thread but thread 0 calls this, and works for the pool until thread 0 calls
  // dismiss. They must all have returned before the pool is used again.
  void lend(int thread) { serve(thread); }
  void dismiss();

  // Calls body(first, end, thread) for ranges that together cover every task once. A thread takes
  // adjacent ranges in order, so that it reads memory in long streams, and then steals from the
  // threads near it. The body must not throw.
  template <class Body>
  void for_each_run(int64_t tasks, const Body& body) {
    if (tasks <= 0) return;
    if (tasks == 1 || size() == 1) return body(0, tasks, 0);
    run(&body, call_of<Body>, tasks, {});
  }

  // Does the same, but only the threads of node n run the tasks from firsts[n] up to firsts[n + 1].
  template <class Body>
  void for_each_run_by_node(std::span<const int64_t> firsts, const Body& body) {
    if (layout_.nodes() == 1) return for_each_run(firsts.back(), body);
    run(&body, call_of<Body>, firsts.back(), firsts);
  }

  // Calls body(task, thread) for each task, in the order that for_each_run gives.
  template <class Body>
  void for_each(int64_t tasks, const Body& body) {
    for_each_run(tasks, [&](int64_t first, int64_t end, int thread) {
      for (int64_t task = first; task < end; ++task) body(task, thread);
    });
  }

  // Reads the latest step. A thread whose own share is empty gets no victims, unless it is thread
  // 0.
  Turn join(int thread) const;
  // Makes one claim on the turn's first victim, and runs what it gets. Returns false if no victim
  // was left.
  bool advance(Turn& turn);

 private:
  // Processors fetch cache lines in pairs.
  static constexpr size_t kLinePair = 128;

  // Steps use two of these in turn, so that one can be written while a late thread reads the other.
  struct Step {
    std::atomic<const void*> body = nullptr;
    std::atomic<Call> call = nullptr;
    std::atomic<int64_t> tasks = 0;  // This is kByNode if node_firsts_ has the tasks.
  };
  static constexpr int64_t kByNode = -1;

  struct alignas(kLinePair) Share {
    // The upper half is the generation of the latest claim, and the lower half counts the tasks
    // that have been taken in it. So no one has to reset the shares, and a late claim fails.
    std::atomic<uint64_t> claims = 0;
    uint32_t dismissed_at = 0;
  };

  // This counts all the tasks that a team has ever finished.
  struct alignas(kLinePair) TeamCount {
    std::atomic<int64_t> tasks = 0;
  };

  template <class Body>
  static void call_of(const void* body, int64_t first, int64_t end, int thread) {
    (*static_cast<const Body*>(body))(first, end, thread);
  }

  void announce(const void* body, Call call, int64_t tasks, std::span<const int64_t> node_firsts);
  void run(const void* body, Call call, int64_t tasks, std::span<const int64_t> node_firsts);
  void wait_for_tasks(Turn& turn);
  // Claims some of the `size` tasks of a share, and returns their range within it.
  std::pair<int64_t, int64_t> claim(Share& share, int64_t size, uint32_t generation);
  void serve(int thread);
  void stop();

  alignas(kLinePair) std::atomic<uint32_t> generation_ = 0;
  Step steps_[2];
  // Only thread 0 uses this. The teams' counts add up to it when no task is left.
  alignas(kLinePair) int64_t tasks_of_workers_ = 0;
  alignas(kLinePair) ThreadLayout layout_;
  bool spins_;  // Threads that may share a core yield instead.
  Simulator simulator_;
  std::vector<int> affinity_before_;               // It is empty unless thread 0 is pinned.
  std::vector<std::atomic<int64_t>> node_firsts_;  // [step][node], and each step's end.
  std::vector<Share> shares_;
  std::vector<TeamCount> finished_;
  std::vector<std::thread> workers_;
};

}  // namespace dyno
