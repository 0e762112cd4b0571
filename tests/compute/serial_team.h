#pragma once

#include "compute/threads/thread_pool.h"

namespace dyno::test {

// A ThreadPool::Simulator that plays each thread in turn. Work is divided as for that many real
// threads, but a test starts none and needs no lock.
inline void run_in_turn(ThreadPool& pool) {
  for (int thread = pool.size() - 1; thread >= 0; --thread) {
    ThreadPool::Turn turn = pool.join(thread);
    while (pool.advance(turn)) continue;
  }
}

}  // namespace dyno::test
