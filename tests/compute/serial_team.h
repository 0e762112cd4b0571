#pragma once

#include "compute/threads/thread_pool.h"

namespace dyno::test {

// A ThreadPool::Team that plays each thread in turn. Work is divided as for that many real threads,
// but a test starts none and needs no lock.
inline void run_in_turn(int threads, ThreadPool::Call call, const void* body) {
  for (int thread = threads - 1; thread >= 0; --thread) call(body, thread);
}

}  // namespace dyno::test
