// The scheduler runs on fake kernels, which record what they are asked for. Their attention weighs
// all positions equally, so the right output is known without a second implementation.
#include "compute/ops/attention_scheduler.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "serial_team.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using cpu::PagedLayout;
using cpu::StridedLayout;

struct StepShape {
  int tokens;
  int kv_heads;
  int group;
  int end;
  int begin = 0;
  int sequences = 1;
};

// One attention step. A row is one query head of one token, and its query holds the row's number.
// Likewise each sink, mask row and KV head holds its own number, so that a task shows what it
// points at.
class FakeStep {
 public:
  explicit FakeStep(const StepShape& shape)
      : shape_(shape),
        heads_(shape.kv_heads * shape.group),
        numbers_(shape.sequences * shape.tokens * heads_),
        outputs_(numbers_.size() * kValueSize, NAN),
        mask_(shape.tokens),
        cache_(shape.kv_heads),
        ranges_(numbers_.size()),
        sinks_seen_(numbers_.size()) {
    std::iota(numbers_.begin(), numbers_.end(), 0.0F);
    std::iota(mask_.begin(), mask_.end(), 0);
    std::iota(cache_.begin(), cache_.end(), 0);
    current = this;
  }

  void run(cpu::AttentionScheduler<PagedLayout>& scheduler, int threads, const cpu::CpuPlan& plan) {
    scheduler.clear();
    for (int index = 0; index < shape_.sequences * shape_.kv_heads; ++index) {
      const AttentionTask whole = paged_task(index / shape_.kv_heads, index % shape_.kv_heads);
      scheduler.add(whole, PagedLayout::choose_split(whole, shape_.sequences * shape_.kv_heads,
                                                     threads, plan));
    }
    scheduler.run({nullptr, nullptr, [](int rows, int /*size*/) { return int64_t{rows}; },
                   [](const AttentionTask& task) { current->attend(task); }});
  }

  void run(cpu::AttentionScheduler<StridedLayout>& scheduler, int threads,
           const cpu::CpuPlan& plan = {}) {
    scheduler.clear();
    for (int sequence = 0; sequence < shape_.sequences; ++sequence) {
      const StridedAttentionTask whole = strided_task(sequence);
      scheduler.add(whole, StridedLayout::choose_split(whole, shape_.sequences, threads, plan));
    }
    scheduler.run({[](const StridedAttentionTask& task) { return int64_t{task.tokens}; },
                   [](const StridedAttentionTask& task) { current->attend(task); }});
  }

  // Passes if every row met every position and its sink exactly once, and has the right output.
  testing::AssertionResult is_complete() {
    if (has_stray_task_) {
      return testing::AssertionFailure() << "a task is misaligned or points astray";
    }
    for (size_t row = 0; row < ranges_.size(); ++row) {
      std::sort(ranges_[row].begin(), ranges_[row].end());
      int covered = shape_.begin;
      for (const auto& [begin, end] : ranges_[row]) covered = begin == covered ? end : -1;
      const float mean = static_cast<float>(shape_.begin + shape_.end) / 2;
      if (covered != shape_.end || sinks_seen_[row] != 1 ||
          !(std::abs(outputs_[row * kValueSize] - numbers_[row]) < 0.1F) ||
          !(std::abs(outputs_[row * kValueSize + 1] - mean) < 0.1F)) {
        return testing::AssertionFailure() << "row " << row << " is wrong";
      }
    }
    return testing::AssertionSuccess();
  }

  int tasks() const { return tasks_; }
  int parts() const { return static_cast<int>(ranges_.front().size()); }

 private:
  static constexpr int kValueSize = 2;
  static inline FakeStep* current = nullptr;

  AttentionTask paged_task(int sequence, int kv_head) {
    const int row = sequence * shape_.tokens * heads_ + kv_head * shape_.group;
    return {.queries = &numbers_[row],
            .outputs = &outputs_[row * kValueSize],
            .query_stride = heads_,
            .output_stride = heads_ * kValueSize,
            .tokens = shape_.tokens,
            .heads = shape_.group,
            .head_size = kValueSize,
            .first_position = 0,
            .cache = &cache_[kv_head],
            .begin = shape_.begin,
            .end = shape_.end,
            .scale = 1,
            .log2_sums = nullptr,
            .scratch = nullptr,
            .sinks = &numbers_[kv_head * shape_.group]};
  }

  StridedAttentionTask strided_task(int sequence) {
    const int row = sequence * shape_.tokens * heads_;
    return {.queries = &numbers_[row],
            .query_stride = heads_,
            .query_head_stride = 1,
            .outputs = &outputs_[row * kValueSize],
            .output_stride = heads_ * kValueSize,
            .tokens = shape_.tokens,
            .kv_heads = shape_.kv_heads,
            .group = shape_.group,
            .keys = {cache_.data(), TensorType::kF16, 1, 0, 1},
            .values = {cache_.data(), TensorType::kF16, kValueSize, 0, 1},
            .begin = shape_.begin,
            .end = shape_.end,
            .scale = 1,
            .mask = mask_.data(),
            .mask_stride = 1,
            .sinks = numbers_.data()};
  }

  void attend(const AttentionTask& task) {
    record(task, task.heads, task.first_position, *task.cache);
  }

  void attend(const StridedAttentionTask& task) {
    has_stray_task_ = has_stray_task_ || task.keys.data != task.values.data;
    record(task, task.kv_heads * task.group, *task.mask, *task.keys.data);
  }

  template <class Task>
  void record(const Task& task, int heads, int first_token, int first_kv_head) {
    ++tasks_;
    const auto first_row = static_cast<int>(*task.queries);
    has_stray_task_ = has_stray_task_ || task.scratch == nullptr ||
                      task.begin % kCacheBlockPositions != 0 ||
                      first_token != first_row / heads_ % shape_.tokens ||
                      first_kv_head * shape_.group != first_row % heads_;
    for (int index = 0; index < task.tokens * heads; ++index) {
      const int token = index / heads;
      const int head = index % heads;
      const auto row = static_cast<int>(task.queries[token * task.query_stride + head]);
      ranges_[row].emplace_back(task.begin, task.end);
      if (task.sinks != nullptr && task.sinks[head] == numbers_[row % heads_]) ++sinks_seen_[row];
      float* output = task.outputs + token * task.output_stride + head * kValueSize;
      output[0] = numbers_[row];
      output[1] = static_cast<float>(task.begin + task.end) / 2;
      if (task.log2_sums != nullptr) {
        task.log2_sums[index] = std::log2(static_cast<float>(task.end - task.begin));
      }
    }
  }

  StepShape shape_;
  int heads_;
  std::vector<float> numbers_;
  std::vector<float> outputs_;
  std::vector<uint16_t> mask_;
  std::vector<uint8_t> cache_;
  std::vector<std::vector<std::pair<int, int>>> ranges_;  // [row]
  std::vector<int> sinks_seen_;                           // [row]
  int tasks_ = 0;
  bool has_stray_task_ = false;
};

// With a group of 7, a task holds 28 tokens, so 28 and 29 lie on either side of the choice between
// dividing by position and dividing by token.
constexpr StepShape kStepShapes[] = {
    {.tokens = 1, .kv_heads = 1, .group = 1, .end = 1},
    {.tokens = 1, .kv_heads = 8, .group = 4, .end = 8193},
    {.tokens = 1, .kv_heads = 6, .group = 2, .end = 700, .sequences = 3},
    {.tokens = 3, .kv_heads = 4, .group = 3, .end = 2000, .begin = 640, .sequences = 2},
    {.tokens = 28, .kv_heads = 2, .group = 7, .end = 601},
    {.tokens = 29, .kv_heads = 2, .group = 7, .end = 601},
    {.tokens = 100, .kv_heads = 2, .group = 4, .end = 1000, .sequences = 2},
    {.tokens = 1, .kv_heads = 1, .group = 200, .end = 513},
    {.tokens = 2, .kv_heads = 1, .group = 200, .end = 513},
};

TEST(AttentionSchedulerTest, CoversEveryQueryAndPositionOfAPagedCacheOnce) {
  cpu::CpuPlan partitioned;
  partitioned.partition = 3 * kCacheBlockPositions;
  for (int threads = 1; threads <= 64; ++threads) {
    cpu::Workers workers(kReferenceKernels, threads, {}, run_in_turn);
    cpu::AttentionScheduler<PagedLayout> scheduler(workers);
    for (const StepShape& shape : kStepShapes) {
      for (const cpu::CpuPlan& plan : {cpu::CpuPlan{}, partitioned}) {
        FakeStep step(shape);
        step.run(scheduler, threads, plan);
        ASSERT_TRUE(step.is_complete()) << threads << " threads, shape " << &shape - kStepShapes;
      }
    }
  }
}

TEST(AttentionSchedulerTest, CoversEveryQueryAndPositionOfAStridedCacheOnce) {
  for (int threads = 1; threads <= 64; ++threads) {
    cpu::Workers workers(kReferenceKernels, threads, {}, run_in_turn);
    cpu::AttentionScheduler<StridedLayout> scheduler(workers);
    for (const StepShape& shape : kStepShapes) {
      FakeStep step(shape);
      step.run(scheduler, threads);
      ASSERT_TRUE(step.is_complete()) << threads << " threads, shape " << &shape - kStepShapes;
    }
  }
}

TEST(AttentionSchedulerTest, SplitsAPagedCacheOnlyAsFarAsBalancesTheThreads) {
  const auto parts_for = [](int threads, int tokens, int positions, const cpu::CpuPlan& plan = {}) {
    cpu::Workers workers(kReferenceKernels, threads, {}, run_in_turn);
    cpu::AttentionScheduler<PagedLayout> scheduler(workers);
    FakeStep step({.tokens = tokens, .kv_heads = 8, .group = 4, .end = positions});
    step.run(scheduler, threads, plan);
    return step.parts();
  };
  EXPECT_EQ(parts_for(8, 1, 4096), 1);
  EXPECT_EQ(parts_for(12, 1, 4096), 3);
  EXPECT_EQ(parts_for(64, 1, 4096), 8);
  EXPECT_EQ(parts_for(64, 1, 256), 2);
  EXPECT_EQ(parts_for(64, 1, 255), 1);
  EXPECT_EQ(parts_for(64, 48, 4096), 8);
  EXPECT_EQ(parts_for(64, 49, 4096), 1);
  cpu::CpuPlan tuned;
  tuned.partition = 1024;
  EXPECT_EQ(parts_for(8, 1, 4097, tuned), 5);
}

TEST(AttentionSchedulerTest, GivesEveryThreadItsShareOfAPromptWithTwoKvHeads) {
  const auto tasks_for = [](int threads, int tokens) {
    cpu::Workers workers(kReferenceKernels, threads, {}, run_in_turn);
    cpu::AttentionScheduler<PagedLayout> scheduler(workers);
    FakeStep step({.tokens = tokens, .kv_heads = 2, .group = 8, .end = 16384});
    step.run(scheduler, threads, {});
    return step.tasks();
  };
  EXPECT_EQ(tasks_for(2, 512), 44);
  EXPECT_EQ(tasks_for(32, 512), 64);
  EXPECT_EQ(tasks_for(16, 64), 16);
  EXPECT_EQ(tasks_for(64, 60), 20);  // Smaller tasks would mostly convert blocks.
}

TEST(AttentionSchedulerTest, SplitsAStridedCacheByPositionBeforeItSplitsTheHeads) {
  const auto tasks_and_parts = [](int positions) {
    cpu::Workers workers(kReferenceKernels, 4, {}, run_in_turn);
    cpu::AttentionScheduler<StridedLayout> scheduler(workers);
    FakeStep step({.tokens = 1, .kv_heads = 8, .group = 4, .end = positions});
    step.run(scheduler, 4);
    return std::pair(step.tasks(), step.parts());
  };
  EXPECT_EQ(tasks_and_parts(4096), std::pair(8, 8));
  EXPECT_EQ(tasks_and_parts(512), std::pair(8, 2));
  EXPECT_EQ(tasks_and_parts(511), std::pair(8, 1));
}

TEST(AttentionSchedulerTest, SplitsAStridedCacheAsItsPlanSays) {
  const auto parts_for = [](int positions, int threshold, int partition) {
    cpu::CpuPlan plan;
    plan.split_threshold = threshold;
    plan.partition = partition;
    cpu::Workers workers(kReferenceKernels, 4, {}, run_in_turn);
    cpu::AttentionScheduler<StridedLayout> scheduler(workers);
    FakeStep step({.tokens = 1, .kv_heads = 1, .group = 200, .end = positions});
    step.run(scheduler, 4, plan);
    EXPECT_TRUE(step.is_complete());
    return step.parts();
  };
  EXPECT_EQ(parts_for(256, 256, 0), 4);  // One KV head alone would leave three threads idle.
  EXPECT_EQ(parts_for(256, 512, 0), 1);
  EXPECT_EQ(parts_for(1280, 256, 128), 10);
  EXPECT_EQ(parts_for(100'000, 256, 128), 64);
}

}  // namespace
}  // namespace dyno::test
