#include "compute/threads/thread_pool.h"

#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/os/system.h"

namespace dyno {
namespace {

// A worker spins this long before it sleeps. That outlasts any gap within a forward pass, where
// waking a thread would cost more than the step itself.
constexpr double kSpinSeconds = 1e-3;
// A worker that may share its core yields for this long before it sleeps.
constexpr double kYieldSeconds = 1e-4;
// After waiting this long, thread 0 looks for shares that no thread has come for.
constexpr double kRescueSeconds = 20e-6;

// Passes the time in a busy wait, and knows roughly how long that has lasted.
class BusyWait {
 public:
  explicit BusyWait(bool spins) : spins_(spins) {}

  double seconds() const { return seconds_; }

  void relax() {
    constexpr int kSpinsPerReading = 64;
    const bool yields = !spins_ || seconds_ > kSpinSeconds;
    if (yields || ++spins_done_ % kSpinsPerReading == 0) {
      if (!stopwatch_) stopwatch_.emplace();
      seconds_ = stopwatch_->seconds();
    }
    if (yields) return std::this_thread::yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }

 private:
  bool spins_;
  int spins_done_ = 0;
  double seconds_ = 0;
  std::optional<Stopwatch> stopwatch_;
};

// Rounding up gives the first task to thread 0, which is the first to be ready.
int64_t first_of_share(const ThreadPool::Turn& turn, int thread) {
  return turn.first_task +
         divide_up<int64_t>(turn.tasks * (thread - turn.first_thread), turn.threads);
}

void settle_on(int cpu) {
  prefer_fast_cores();
  if (cpu != ThreadSite::kAnyCpu) set_thread_affinity({cpu});
}

}  // namespace

ThreadPool::ThreadPool(int threads, const std::vector<ThreadSite>& sites, Simulator simulator)
    : layout_(threads, sites),
      spins_(threads <= std::ssize(sites)),
      simulator_(std::move(simulator)),
      node_firsts_(2 * static_cast<size_t>(layout_.nodes() + 1)),
      shares_(static_cast<size_t>(threads)),
      finished_(static_cast<size_t>(layout_.teams())) {
  if (simulator_) return;
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] {
        settle_on(layout_.cpu_of(thread));
        serve(thread);
      });
    }
  } catch (const std::system_error& failure) {
    stop();
    throw Error("cannot start {} threads ({}). Ask for fewer.", threads, failure.what());
  }
  if (layout_.cpu_of(0) != ThreadSite::kAnyCpu) affinity_before_ = thread_affinity();
  settle_on(layout_.cpu_of(0));
}

ThreadPool::ThreadPool(BorrowedThreads threads)
    : layout_(threads.count, {}),
      spins_(threads.count <= threads.max_running),
      shares_(static_cast<size_t>(threads.count)),
      finished_(static_cast<size_t>(layout_.teams())) {}

ThreadPool::~ThreadPool() {
  stop();
  if (!affinity_before_.empty()) set_thread_affinity(affinity_before_);
}

void ThreadPool::dismiss() {
  announce(nullptr, nullptr, 0, {});
}

void ThreadPool::stop() {
  dismiss();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::announce(const void* body, Call call, int64_t tasks,
                          std::span<const int64_t> node_firsts) {
  const uint32_t generation = generation_.load(std::memory_order_relaxed) + 1;
  for (size_t node = 0; node < node_firsts.size(); ++node) {
    node_firsts_[generation % 2 * node_firsts.size() + node].store(node_firsts[node],
                                                                   std::memory_order_release);
  }
  Step& step = steps_[generation % 2];
  step.body.store(body, std::memory_order_release);
  step.call.store(call, std::memory_order_release);
  step.tasks.store(node_firsts.empty() ? tasks : kByNode, std::memory_order_release);
  generation_.store(generation);
  generation_.notify_all();
}

// What was read is whole if the generation has not moved on, as with a sequence lock.
ThreadPool::Turn ThreadPool::join(int thread) const {
  Turn turn;
  do {
    turn = {.thread = thread, .generation = generation_.load(), .threads = size()};
    const Step& step = steps_[turn.generation % 2];
    turn.body = step.body.load();
    turn.call = step.call.load();
    turn.tasks = step.tasks.load();
    if (turn.tasks == kByNode) {
      const int node = layout_.node_of(thread);
      const size_t place = turn.generation % 2 * (node_firsts_.size() / 2) + node;
      turn.first_task = node_firsts_[place].load();
      turn.tasks = node_firsts_[place + 1].load() - turn.first_task;
      turn.first_thread = layout_.first_thread_of(node);
      turn.threads = layout_.threads_of(node);
    }
  } while (generation_.load() != turn.generation);
  if (thread == 0 || first_of_share(turn, thread) < first_of_share(turn, thread + 1)) {
    turn.victims = layout_.victims_of(thread);
  }
  return turn;
}

// Each atomic claim stalls the stream of loads, so it takes a fixed fraction of what is left
// (guided scheduling): many tasks at first, and single tasks at the end, where threads must finish
// together. A step cannot end before all its shares are taken, so a claim that succeeds is in time.
std::pair<int64_t, int64_t> ThreadPool::claim(Share& share, int64_t size, uint32_t generation) {
  constexpr int64_t kClaimDivisor = 4;
  if (size == 0) return {};
  uint64_t claims = share.claims.load();
  while (true) {
    const bool is_begun = claims >> 32 == generation;
    if (!is_begun && generation_.load() != generation) return {};
    const int64_t first = is_begun ? static_cast<uint32_t>(claims) : 0;
    if (first == size) return {};
    const int64_t end = first + divide_up(size - first, kClaimDivisor);
    if (share.claims.compare_exchange_weak(claims, uint64_t{generation} << 32 | end)) {
      return {first, end};
    }
  }
}

bool ThreadPool::advance(Turn& turn) {
  if (turn.victims.empty()) return false;
  const int victim = turn.victims.front();
  const int64_t start = first_of_share(turn, victim);
  const int64_t size = first_of_share(turn, victim + 1) - start;
  const auto [first, end] = claim(shares_[victim], size, turn.generation);
  if (first < end) {
    turn.call(turn.body, start + first, start + end, turn.thread);
    turn.unreported_tasks += end - first;
    if (end < size) return true;
  }
  turn.victims = turn.victims.subspan(1);
  const int64_t tasks = std::exchange(turn.unreported_tasks, 0);
  if (turn.thread == 0) {
    tasks_of_workers_ -= tasks;
  } else if (tasks > 0) {
    finished_[layout_.team_of(turn.thread)].tasks.fetch_add(tasks, std::memory_order_release);
  }
  return true;
}

void ThreadPool::run(const void* body, Call call, int64_t tasks,
                     std::span<const int64_t> node_firsts) {
  announce(body, call, tasks, node_firsts);
  if (simulator_) return simulator_(*this);
  tasks_of_workers_ += tasks;
  Turn turn = join(0);
  while (advance(turn)) continue;
  wait_for_tasks(turn);
}

void ThreadPool::wait_for_tasks(Turn& turn) {
  const auto is_finished = [&] {
    int64_t tasks = 0;
    for (const TeamCount& team : finished_) tasks += team.tasks.load(std::memory_order_acquire);
    return tasks == tasks_of_workers_;
  };
  int rescued = 1;
  for (BusyWait wait(spins_); !is_finished();) {
    if (rescued < turn.threads && (!spins_ || wait.seconds() > kRescueSeconds)) {
      turn.victims = {&rescued, 1};
      while (advance(turn)) continue;
      ++rescued;
    } else {
      wait.relax();
    }
  }
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = shares_[thread].dismissed_at;;) {
    for (BusyWait wait(spins_); generation_.load(std::memory_order_acquire) == seen;) {
      if (wait.seconds() < (spins_ ? kSpinSeconds : kYieldSeconds)) {
        wait.relax();
      } else {
        generation_.wait(seen);
      }
    }
    Turn turn = join(thread);
    seen = turn.generation;
    if (turn.call == nullptr) {
      shares_[thread].dismissed_at = seen;
      return;
    }
    while (advance(turn)) continue;
  }
}

}  // namespace dyno
