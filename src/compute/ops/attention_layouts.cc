#include "compute/ops/attention_layouts.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"

namespace dyno::cpu {
namespace {

// A part of a paged cache has at least this many blocks, unless a plan says otherwise.
constexpr int kMinPagedPartBlocks = 2;
// A part of a strided cache has at least this many blocks, so that prefetching gets going.
constexpr int kMinStridedPartBlocks = 4;
// With two strided tasks each, threads can even out their shares.
constexpr int kStridedTasksPerThread = 2;
// With fewer rows, converting the blocks would take more than a fifth of a task's time.
constexpr int kMinTaskRows = kAttentionTaskRows / 4;

// Deep in a context all tasks take equally long, so they run in rounds, and a model with two KV
// heads has few of them. This makes the tasks smaller until the last round uses every thread.
int balanced_task_tokens(int tokens, int group, int whole_tasks, int threads) {
  const int fewest_tasks = whole_tasks * divide_up(tokens, divide_up(kAttentionTaskRows, group));
  const int pieces = std::max(1, round_up(fewest_tasks, threads) / whole_tasks);
  return std::max(divide_up(tokens, pieces), divide_up(kMinTaskRows, group));
}

}  // namespace

AttentionSplit PagedLayout::choose_split(const Task& whole, int whole_tasks, int threads,
                                         const CpuPlan& plan) {
  const int positions = whole.end - whole.begin;
  AttentionSplit split{.task_tokens =
                           balanced_task_tokens(whole.tokens, whole.heads, whole_tasks, threads)};
  if (positions < plan.split_threshold) return split;
  split.parts = plan.partition > 0
                    ? divide_up(positions, plan.partition)
                    : std::min(threads / std::gcd(threads, whole_tasks),
                               divide_up(positions, kCacheBlockPositions) / kMinPagedPartBlocks);
  return split;
}

int64_t PagedLayout::scratch_bytes(const Kernels& kernels, std::span<const Task> tasks) {
  int rows = 0;
  for (const Task& task : tasks) rows = std::max(rows, task.tokens * task.heads);
  return kernels.scratch_bytes(rows, tasks.front().head_size);
}

AttentionSplit StridedLayout::choose_split(const Task& whole, int sequences, int threads) {
  const int wanted_tasks = divide_up(kStridedTasksPerThread * threads, sequences);
  const int max_parts = (whole.end - whole.begin) / (kMinStridedPartBlocks * kCacheBlockPositions);
  const int parts = std::max(1, std::min(wanted_tasks, max_parts));
  const int fitting_heads = kAttentionTaskRows / (whole.tokens * whole.group);
  int heads = std::max(1, std::min(whole.kv_heads / divide_up(wanted_tasks, parts), fitting_heads));
  while (whole.kv_heads % heads != 0) --heads;
  return {.parts = parts,
          .kv_heads = heads,
          .task_tokens =
              balanced_task_tokens(whole.tokens, whole.group, sequences * whole.kv_heads, threads)};
}

void StridedLayout::select_kv_heads(Task& task, int64_t first, int count) {
  task.kv_heads = count;
  task.keys.data += first * task.keys.head_bytes;
  task.values.data += first * task.values.head_bytes;
  task.queries += first * task.group * task.query_head_stride;
  task.outputs += first * task.group * task.values.size;
  if (task.sinks != nullptr) task.sinks += first * task.group;
}

int64_t StridedLayout::scratch_bytes(const Kernels& kernels, std::span<const Task> tasks) {
  int64_t bytes = 0;
  for (const Task& task : tasks) bytes = std::max(bytes, kernels.scratch_bytes(task));
  return bytes;
}

}  // namespace dyno::cpu
