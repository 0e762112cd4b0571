#include "compute/threads/thread_pool.h"

#include <algorithm>
#include <latch>

#include "base/os/system.h"
#include "compute/engine/cpu/cpu_device.h"
#include "compute/serial_team.h"
#include "support/support.h"

namespace dyno::test {
namespace {

// Nodes take turns, as place_threads has them, and the last one gets fewer threads.
std::vector<ThreadSite> sites_on(int nodes, int threads) {
  std::vector<ThreadSite> sites(threads);
  for (int thread = 0; thread < threads; ++thread) sites[thread].node = thread % nodes;
  return sites;
}

TEST(ThreadPoolTest, RunsEveryTaskOnceInStepsOfEverySize) {
  for (const int threads : {1, 2, 3, 64}) {
    ThreadPool pool(threads, {});
    for (int step = 0; step < 400; ++step) {
      // The counts are not atomic, so the thread sanitizer checks that steps do not overlap.
      std::vector<int> runs(step * step % 211);
      pool.for_each(std::ssize(runs), [&](int64_t task, int /*thread*/) { ++runs[task]; });
      ASSERT_THAT(runs, testing::Each(1));
    }
  }
}

TEST(ThreadPoolTest, KeepsEachNodesTasksOnThatNode) {
  ThreadPool pool(7, sites_on(3, 7));
  const std::vector<int64_t> firsts{0, 40, 41, 100};
  for (int step = 0; step < 20; ++step) {
    std::vector<int> nodes(100, -1);
    pool.for_each_run_by_node(firsts, [&](int64_t first, int64_t end, int thread) {
      std::fill(&nodes[first], &nodes[end - 1] + 1, pool.layout().node_of(thread));
    });
    for (int node = 0; node < 3; ++node) {
      ASSERT_THAT(std::span(nodes).subspan(firsts[node], firsts[node + 1] - firsts[node]),
                  testing::Each(node));
    }
  }
}

TEST(ThreadPoolTest, EndsAStepWithoutTheThreadsThatNeverCame) {
  ThreadPool pool(BorrowedThreads{.count = 40, .max_running = 40});
  std::vector<int> threads(1000, -1);
  pool.for_each(1000, [&](int64_t task, int thread) { threads[task] = thread; });
  EXPECT_THAT(threads, testing::Each(0));
}

TEST(ThreadPoolTest, GivesNothingToAThreadThatWakesAfterItsStep) {
  std::vector<ThreadPool::Turn> late_turns;
  ThreadPool pool(2, {}, [&](ThreadPool& own) {
    for (ThreadPool::Turn turn : late_turns) {
      while (own.advance(turn)) continue;
    }
    late_turns.push_back(own.join(1));
    run_in_turn(own);
  });
  std::vector<int> calls(4);
  int step = 0;
  const auto body = [&](int64_t first, int64_t end, int /*thread*/) {
    calls[step] += static_cast<int>(end - first);
  };
  for (const int tasks : {6, 100, 2, 30}) {
    pool.for_each_run(tasks, body);
    ++step;
  }
  EXPECT_THAT(calls, ElementsAre(6, 100, 2, 30));
}

TEST(ThreadPoolTest, LeavesThreadsOutOfAStepWithFewTasks) {
  int joined = 0;
  ThreadPool pool(128, {}, [&](ThreadPool& own) {
    for (int thread = 0; thread < own.size(); ++thread) {
      joined += own.join(thread).victims.empty() ? 0 : 1;
    }
  });
  pool.for_each(8, [](int64_t /*task*/, int /*thread*/) {});
  EXPECT_EQ(joined, 8);
}

// Each task waits for all the others to begin, so no thread can take two.
template <class Body>
void on_every_thread(ThreadPool& pool, const Body& body) {
  std::latch begun(pool.size());
  pool.for_each(pool.size(), [&](int64_t /*task*/, int thread) {
    begun.arrive_and_wait();
    body(thread);
  });
}

TEST(ThreadPoolTest, WorksOnLentThreadsAgainAfterDismissingThem) {
  ThreadPool pool(BorrowedThreads{.count = 3, .max_running = 1});
  for (const int steps : {2, 0, 1}) {
    std::thread first([&] { pool.lend(1); });
    std::thread second([&] { pool.lend(2); });
    std::vector<int> calls(3);
    for (int step = 0; step < steps; ++step) {
      on_every_thread(pool, [&](int thread) { ++calls[thread]; });
    }
    pool.dismiss();
    first.join();
    second.join();
    EXPECT_THAT(calls, testing::Each(steps));
  }
}

#ifdef __linux__
TEST(ThreadPoolTest, PinsEachThreadAndThenLetsGo) {
  const std::vector<int> cpus = thread_affinity();
  for (const bool pins : {true, false}) {
    std::vector<ThreadSite> sites(cpus.size());
    for (size_t index = 0; index < cpus.size() && pins; ++index) sites[index].cpu = cpus[index];
    ThreadPool pool(static_cast<int>(cpus.size()), sites);
    std::vector<std::vector<int>> seen(cpus.size());
    on_every_thread(pool, [&](int thread) { seen[thread] = thread_affinity(); });
    for (size_t thread = 0; thread < cpus.size(); ++thread) {
      EXPECT_EQ(seen[thread], pins ? std::vector{cpus[thread]} : cpus);
    }
  }
  EXPECT_EQ(thread_affinity(), cpus);
}
#endif

class ManyThreadsTest : public KernelTest {};

// The rows are long enough to be cut between columns, and the experts' are too few for the nodes.
TEST_P(ManyThreadsTest, CutTilesAndNodesChangeNoAnswer) {
  const TemporaryFolder folder;
  SyntheticModel synthetic = tiny_model("gpt-oss", "F32");
  synthetic.shape.hidden = 4416;
  synthetic.shape.layers = 1;
  describe_synthetic(synthetic).write(folder / "model.gguf");
  const GgufModel model(folder / "model.gguf");
  describe_adapter(model, 2).write(folder / "adapter.gguf");
  const LoraAdapter adapter(folder / "adapter.gguf", model);
  const std::vector<int> tokens = random_tokens(13, 301);
  const auto logits = [&](int threads, int nodes, const ThreadPool::Simulator& simulator) {
    const auto device = make_cpu_device(kernels(), threads, sites_on(nodes, threads), simulator);
    Transformer transformer(model, *device, {.cache = {16}, .adapter = &adapter});
    transformer.forward(std::span(tokens).first(10));
    transformer.forward(std::span(tokens).subspan(10, 2));
    const std::span<const float> last = transformer.forward(std::span(tokens).last(1));
    return std::vector(last.begin(), last.end());
  };
  const std::vector<float> divided = logits(11, 3, run_in_turn);
  EXPECT_LT(relative_error(divided, logits(1, 1, {})), 2e-3);
  // Whichever thread takes a task, the sums are added in one order.
  EXPECT_EQ(logits(11, 3, {}), divided);
}

TEST_P(ManyThreadsTest, APromptInRunsOfEqualWorkGivesTheSameAnswer) {
  const TemporaryFolder folder;
  describe_synthetic(tiny_model("gpt-oss")).write(folder / "model.gguf");
  const std::vector<int> tokens = random_tokens(150, 301);
  EXPECT_LT(relative_error(all_logits(folder / "model.gguf", kernels(), tokens, {.threads = 24}),
                           all_logits(folder / "model.gguf", kernels(), tokens, {.threads = 1})),
            2e-3);
}

DYNO_ON_EVERY_SET(ManyThreadsTest);

}  // namespace
}  // namespace dyno::test
