#pragma once

#include <map>
#include <string>
#include <vector>

#include "compute/kernels/kernel_set.h"
#include "compute/threads/thread_pool.h"
#include "hardware/thread_placement.h"

namespace dyno::test {

// Places threads on one of hwloc's synthetic topologies. Its CPUs from `first_slow_cpu` on, if that
// is given, are efficiency cores.
ThreadPlacement place_on_synthetic(const char* description, int first_slow_cpu = -1);

enum class StepKind { kMatmul, kAttention, kRecurrence, kRows };

struct SimulatedStep {
  StepKind kind = StepKind::kRows;  // This is the kind of most of its work.
  double seconds = 0;               // Its busiest thread took this long.
  double even_seconds = 0;          // It would take this long if no thread were idle.
  int64_t shared_lines = 0;         // The threads touched this many of the pool's cache lines.
};

// Runs the real pool and schedulers in simulated time, with kernels that only count their work. The
// thread that is furthest behind makes the next claim. Only one of these may exist at a time.
class SimulatedMachine {
 public:
  explicit SimulatedMachine(const std::vector<ThreadSite>& sites);
  SimulatedMachine(const SimulatedMachine&) = delete;
  SimulatedMachine& operator=(const SimulatedMachine&) = delete;
  ~SimulatedMachine();

  static const KernelSet& kernels();
  ThreadPool::Simulator simulator() {
    return [this](ThreadPool& pool) { play(pool); };
  }

  // While this is set, steps are dropped, which fills a context quickly.
  bool skips_steps = false;
  std::vector<SimulatedStep> steps;
  double serial_seconds = 0;  // Thread 0 did this much outside any step.
  double weight_bytes = 0;
  double local_weight_bytes = 0;

  // The kernels call these.
  void charge(StepKind kind, double seconds);
  void write_weights(const uint8_t* first, int64_t bytes);
  void read_weights(const uint8_t* first, double bytes);

 private:
  void play(ThreadPool& pool);

  std::map<int, ThreadSite> sites_by_cpu_;
  std::map<uintptr_t, int> nodes_by_page_;  // A huge page is on the node that touched it first.
  int node_ = 0;
  bool is_in_step_ = false;
  double claim_seconds_ = 0;
  std::map<StepKind, double> seconds_by_kind_;
};

}  // namespace dyno::test
