#include "compute/engine/cpu/attention.h"

#include <algorithm>

#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "compute/ops/attention_parts.h"
#include "compute/ops/row_steps.h"

namespace dyno::cpu {
namespace {

// All the query heads of `kv_head`, for one sequence's tokens, over all that they see.
AttentionTask whole_task(const AttentionStep& step, const SequenceRun& run, int64_t first_token,
                         const BlockCache& cache, int64_t kv_head) {
  const int size = cache.shape.head_size;
  const int group = step.heads / cache.shape.kv_heads;
  const int64_t offset = (first_token * step.heads + kv_head * group) * size;
  const int oldest = step.window == 0 ? 0 : std::max(0, run.first_position + 1 - step.window);
  return {.queries = step.queries + offset,
          .outputs = step.outputs + offset,
          .query_stride = int64_t{step.heads} * size,
          .output_stride = int64_t{step.heads} * size,
          .tokens = run.tokens,
          .heads = group,
          .head_size = size,
          .first_position = run.first_position,
          .cache = cache.head(kv_head),
          .begin = oldest / kCacheBlockPositions * kCacheBlockPositions,
          .end = run.first_position + run.tokens,
          .scale = step.scale,
          .log2_sums = nullptr,
          .scratch = nullptr,
          .pages = run.pages,
          .window = step.window,
          .sinks = step.sinks == nullptr ? nullptr : step.sinks + kv_head * group};
}

}  // namespace

BlockCache::BlockCache(const CacheShape& cache_shape, const KernelSet& kernel_set)
    : Cache{cache_shape}, kernels(kernel_set.attention(cache_shape.type)) {
  if (kernels == nullptr || (is_quantized(shape.type) && shape.head_size % 32 != 0)) {
    throw Unavailable("a {} KV cache cannot hold heads of size {}. Use --kv-type f16.",
                      type_name(shape.type), shape.head_size);
  }
  head_bytes =
      divide_up(shape.positions, kCacheBlockPositions) * kernels->block_bytes(shape.head_size);
}

void AttentionRunner::run(const AttentionStep& step, const BlockCache& cache, const CpuPlan& plan) {
  rotate_and_store(step, cache);
  workers_.end_of(Operation::kRopeAndStore);
  if (step.queries == nullptr) return;
  const int group = step.heads / cache.shape.kv_heads;
  const int task_tokens =
      std::min(static_cast<int>(places_.size()), divide_up(kAttentionTaskRows, group));
  workers_.reserve_scratch(
      cache.kernels->scratch_bytes(task_tokens * group, cache.shape.head_size));
  tasks_.clear();
  splits_.clear();
  part_rows_ = 0;
  const int whole_tasks = cache.shape.kv_heads * static_cast<int>(step.sequences.size());
  for (int kv_head = 0; kv_head < cache.shape.kv_heads; ++kv_head) {
    int first_token = 0;
    for (const SequenceRun& run : step.sequences) {
      const AttentionTask whole = whole_task(step, run, first_token, cache, kv_head);
      if (const int parts = parts_for(whole, whole_tasks, plan);
          parts > 1 && run.tokens <= task_tokens) {
        add_by_positions(whole, parts);
      } else {
        add_by_tokens(whole, task_tokens);
      }
      first_token += run.tokens;
    }
  }
  point_parts_at_their_rows();
  workers_.pool().for_each(std::ssize(tasks_), [&](int64_t index, int thread) {
    AttentionTask task = tasks_[index];
    task.scratch = workers_.scratch(thread);
    cache.kernels->attend(task);
  });
  if (splits_.empty()) return;
  workers_.pool().for_each(std::ssize(splits_),
                           [&](int64_t index, int /*thread*/) { merge(splits_[index]); });
}

void AttentionRunner::rotate_and_store(const AttentionStep& step, const BlockCache& cache) {
  places_.clear();
  for (const SequenceRun& run : step.sequences) {
    for (int token = 0; token < run.tokens; ++token) {
      places_.emplace_back(run.first_position + token, run.pages);
    }
  }
  const RowKernels& row = workers_.kernels().row;
  const int size = cache.shape.head_size;
  const int group = step.queries == nullptr ? 0 : step.heads / cache.shape.kv_heads;
  const int64_t runs = divide_up<int64_t>(std::ssize(places_), kCacheBlockPositions);
  workers_.pool().for_each(cache.shape.kv_heads * runs, [&](int64_t task, int /*thread*/) {
    const int64_t kv_head = task / runs;
    const int64_t first = task % runs * kCacheBlockPositions;
    const int64_t end = std::min<int64_t>(std::ssize(places_), first + kCacheBlockPositions);
    for (int64_t token = first; token < end; ++token) {
      const auto rotate = [&](float* head, const Norm& norm) {
        if (norm.weights != nullptr) normalize_row(row, norm, head, size, head);
        rotate_head(row, step.rotation, token, head);
      };
      for (int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
        rotate(step.queries + (token * step.heads + head) * size, step.query_norm);
      }
      const int64_t offset = (token * cache.shape.kv_heads + kv_head) * size;
      rotate(step.keys + offset, step.key_norm);
      const auto [position, pages] = places_[token];
      const int slot = pages == nullptr
                           ? position
                           : pages[position / kCacheBlockPositions] * kCacheBlockPositions +
                                 position % kCacheBlockPositions;
      cache.kernels->store(step.keys + offset, step.values + offset, size, slot,
                           cache.head(kv_head));
    }
  });
}

int AttentionRunner::parts_for(const AttentionTask& whole, int whole_tasks,
                               const CpuPlan& plan) const {
  const int positions = whole.end - whole.begin;
  if (positions < plan.split_threshold) return 1;
  if (plan.partition > 0) return divide_up(positions, plan.partition);
  const int threads = workers_.pool().size();
  return std::min(threads / std::gcd(threads, whole_tasks),
                  divide_up(positions, kCacheBlockPositions) / 2);
}

// The latest tokens see the most; taking them first leaves short tasks for the end.
void AttentionRunner::add_by_tokens(const AttentionTask& whole, int task_tokens) {
  for (int first = round_up(whole.tokens, task_tokens) - task_tokens; first >= 0;
       first -= task_tokens) {
    AttentionTask& task = tasks_.emplace_back(whole);
    task.queries += first * task.query_stride;
    task.outputs += first * task.output_stride;
    task.tokens = std::min(task_tokens, whole.tokens - first);
    task.first_position += first;
  }
}

void AttentionRunner::add_by_positions(const AttentionTask& whole, int parts) {
  splits_.push_back({whole, tasks_.size(), parts, part_rows_});
  part_rows_ += int64_t{parts} * whole.tokens * whole.heads;
  const int64_t blocks = divide_up(whole.end - whole.begin, kCacheBlockPositions);
  const auto border = [&](int part) {
    return whole.begin + static_cast<int>(blocks * part / parts) * kCacheBlockPositions;
  };
  for (int part = 0; part < parts; ++part) {
    AttentionTask& task = tasks_.emplace_back(whole);
    task.begin = border(part);
    task.end = std::min(whole.end, border(part + 1));
    if (part > 0) task.sinks = nullptr;
  }
}

void AttentionRunner::point_parts_at_their_rows() {
  if (splits_.empty()) return;
  const int64_t size = splits_.front().whole.head_size;
  part_sums_.resize(static_cast<size_t>(part_rows_));
  part_outputs_.resize(static_cast<size_t>(part_rows_ * size));
  for (const Split& split : splits_) {
    int64_t row = split.first_row;
    for (AttentionTask& task : std::span(tasks_).subspan(split.first_task, split.parts)) {
      task.outputs = &part_outputs_[row * size];
      task.output_stride = task.heads * size;
      task.log2_sums = &part_sums_[row];
      row += int64_t{task.tokens} * task.heads;
    }
  }
}

void AttentionRunner::merge(const Split& split) {
  const AttentionTask& whole = split.whole;
  const int size = whole.head_size;
  const int64_t rows = int64_t{whole.tokens} * whole.heads;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = split.first_row + row;
    merge_parts(workers_.kernels().row,
                {&part_outputs_[first * size], &part_sums_[first], split.parts, rows}, size,
                whole.outputs + row / whole.heads * whole.output_stride + row % whole.heads * size);
  }
}

}  // namespace dyno::cpu
