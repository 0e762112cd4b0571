#pragma once

#include <span>

#include "compute/kernels/kernel_set.h"
#include "compute/ops/plans.h"

// The two KV cache layouts, as policies of AttentionScheduler. A policy names its kernel's task
// type, says how to cut such a task down, and holds the split heuristic that suits its layout.
namespace dyno::cpu {

// A task aims at this many query rows (tokens times query heads). That is enough to amortize
// converting each block of the KV cache, and the queries and outputs still fit easily in L2.
inline constexpr int kAttentionTaskRows = 192;

// How the scheduler should divide a sequence. The first two fields apply if it has too few tokens
// to be divided by token.
struct AttentionSplit {
  int parts = 1;        // The positions are cut into this many ranges. Below 2, they are not cut.
  int kv_heads = 1;     // Each task takes this many KV heads. It must divide their number.
  int task_tokens = 0;  // Otherwise each task takes this many tokens. 0 means kAttentionTaskRows.
};

// The engine's own cache, in which each KV head has its own blocks. A task covers one KV head.
struct PagedLayout {
  using Task = AttentionTask;
  using Kernels = AttentionKernels;

  // `whole_tasks` is the number of KV heads times the number of sequences in the step. Unless the
  // plan fixes a partition size, this picks the fewest parts that load all threads equally.
  static AttentionSplit choose_split(const Task& whole, int whole_tasks, int threads,
                                     const CpuPlan& plan);

  static int kv_heads(const Task& /*task*/) { return 1; }
  static int group(const Task& task) { return task.heads; }
  static int value_size(const Task& task) {
    return task.latent_size == 0 ? task.head_size : task.latent_size;
  }
  static void select_kv_heads(Task& /*task*/, int64_t /*first*/, int /*count*/) {}
  static void advance_visibility(Task& task, int tokens) { task.first_position += tokens; }
  static int64_t scratch_bytes(const Kernels& kernels, std::span<const Task> tasks);
};

// llama.cpp's cache, in which the heads of one position are adjacent. A task may cover several KV
// heads.
struct StridedLayout {
  using Task = StridedAttentionTask;
  using Kernels = StridedAttentionKernels;

  // A task that takes all the heads of its positions reads memory as one stream. This therefore
  // divides the positions first, and the heads only if that gives too few tasks.
  static AttentionSplit choose_split(const Task& whole, int sequences, int threads,
                                     const CpuPlan& plan = {});

  static int kv_heads(const Task& task) { return task.kv_heads; }
  static int group(const Task& task) { return task.group; }
  static int value_size(const Task& task) { return task.values.size; }
  static void select_kv_heads(Task& task, int64_t first, int count);
  static void advance_visibility(Task& task, int tokens) {
    if (task.mask != nullptr) task.mask += tokens * task.mask_stride;
  }
  static int64_t scratch_bytes(const Kernels& kernels, std::span<const Task> tasks);
};

}  // namespace dyno::cpu
