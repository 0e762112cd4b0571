#pragma once

#include <vector>

#include "base/os/page_buffer.h"
#include "compute/kernels/kernel_set.h"
#include "compute/ops/operation_timer.h"
#include "compute/threads/thread_pool.h"

namespace dyno::cpu {

// Bundles the kernels, the threads that run them, and each thread's scratch memory.
class Workers {
 public:
  Workers(const KernelSet& kernels, int threads, const std::vector<ThreadSite>& sites,
          ThreadPool::Simulator simulator = {})
      : kernels_(kernels),
        pool_(threads, sites, std::move(simulator)),
        scratch_(static_cast<size_t>(threads)) {}

  Workers(const KernelSet& kernels, BorrowedThreads threads)
      : kernels_(kernels), pool_(threads), scratch_(static_cast<size_t>(threads.count)) {}

  const KernelSet& kernels() const { return kernels_; }
  ThreadPool& pool() { return pool_; }
  const ThreadPool& pool() const { return pool_; }

  // Call this between steps. A task must not throw, so it cannot allocate.
  void reserve_scratch(int64_t bytes) {
    if (bytes <= scratch_.back().size()) return;
    for (PageBuffer& buffer : scratch_) buffer.reserve(bytes);
  }
  uint8_t* scratch(int thread) const { return scratch_[thread].bytes(); }

  void set_timer(OperationTimer* timer) { timer_ = timer; }
  void end_of(Operation operation) {
    if (timer_ != nullptr) timer_->charge(operation);
  }

 private:
  const KernelSet& kernels_;
  ThreadPool pool_;
  std::vector<PageBuffer> scratch_;
  OperationTimer* timer_ = nullptr;
};

}  // namespace dyno::cpu
