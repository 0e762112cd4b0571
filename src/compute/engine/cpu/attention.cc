#include "compute/engine/cpu/attention.h"

#include <algorithm>
#include <climits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "compute/ops/row_steps.h"

namespace dyno::cpu {
namespace {

// Returns one task for all the query heads of `kv_head`, all the tokens of one sequence, and every
// position that those tokens attend to.
AttentionTask whole_task(const AttentionStep& step, const SequenceRun& run, int64_t first_token,
                         const BlockCache& cache, int64_t kv_head) {
  const int size = cache.shape.head_size;
  const int group = step.heads / cache.shape.kv_heads;
  const int value_size = cache.shape.value_size();
  const int64_t first_row = first_token * step.heads + kv_head * group;
  const int oldest = step.window == 0 ? 0 : std::max(0, run.first_position + 1 - step.window);
  return {.queries = step.queries + first_row * size,
          .outputs = step.outputs + first_row * value_size,
          .query_stride = int64_t{step.heads} * size,
          .output_stride = int64_t{step.heads} * value_size,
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
          .sinks = step.sinks == nullptr ? nullptr : step.sinks + kv_head * group,
          .latent_size = cache.shape.latent_size};
}

}  // namespace

BlockCache::BlockCache(const CacheShape& cache_shape, const KernelSet& kernel_set)
    : Cache{cache_shape}, kernels(kernel_set.attention(cache_shape.type)) {
  if (kernels == nullptr || (is_quantized(shape.type) && shape.head_size % 32 != 0)) {
    throw Unavailable("a {} KV cache cannot hold heads of size {}. Use --kv-type f16.",
                      type_name(shape.type), shape.head_size);
  }
  if (shape.latent_size != 0) {
    if (shape.latent_size > shape.head_size || shape.latent_size % kLatentSizeStep != 0 ||
        shape.head_size % kLatentSizeStep != 0) {
      throw Unavailable(
          "latent attention cannot take values of {} from keys of {}. Use multiples of {}, with "
          "values no longer than keys.",
          shape.latent_size, shape.head_size, kLatentSizeStep);
    }
    kernels = kernels->latent;
  }
  head_bytes =
      divide_up(shape.positions, kCacheBlockPositions) * kernels->block_bytes(shape.head_size);
}

void AttentionRunner::run(const AttentionStep& step, const BlockCache& cache, const CpuPlan& plan) {
  rotate_and_store(step, cache);
  workers_.end_of(Operation::kRopeAndStore);
  if (step.queries == nullptr) return;
  scheduler_.clear();
  // Beside slow threads, the fast ones need something to steal.
  const int threads =
      workers_.pool().size() * (workers_.pool().layout().has_slow_threads() ? 4 : 1);
  const int whole_tasks = cache.shape.kv_heads * static_cast<int>(step.sequences.size());
  for (int kv_head = 0; kv_head < cache.shape.kv_heads; ++kv_head) {
    int first_token = 0;
    for (const SequenceRun& run : step.sequences) {
      const AttentionTask whole = whole_task(step, run, first_token, cache, kv_head);
      const AttentionSplit split = PagedLayout::choose_split(whole, whole_tasks, threads, plan);
      if (threads <= kFewThreads) {
        scheduler_.add(whole, split);
      } else if (whole.tokens > divide_up(kAttentionTaskRows, whole.heads)) {
        add_in_equal_runs(whole, divide_up(whole.tokens, split.task_tokens));
      } else {
        add_by_query_heads(whole, split, threads / whole_tasks / std::max(1, split.parts));
      }
      first_token += run.tokens;
    }
  }
  scheduler_.run(*cache.kernels);
}

// A prompt's later tokens attend to more positions. With only a task or two for each thread,
// stealing cannot even that out, so those tokens get shorter runs.
void AttentionRunner::add_in_equal_runs(const AttentionTask& whole, int runs) {
  const auto positions_of = [&](int token) -> int64_t {
    return std::min(whole.first_position + token + 1, whole.window == 0 ? INT_MAX : whole.window);
  };
  int64_t total = 0;
  for (int token = 0; token < whole.tokens; ++token) total += positions_of(token);
  int64_t done = 0;
  for (int run = 1, first = 0; first < whole.tokens; ++run) {
    int end = first;
    do {
      done += positions_of(end++);
    } while (end < whole.tokens && (done + positions_of(end) / 2) * runs <= total * run);
    AttentionTask task = whole;
    task.tokens = end - first;
    task.queries += first * task.query_stride;
    task.outputs += first * task.output_stride;
    task.first_position += first;
    scheduler_.add(task, {.task_tokens = task.tokens});
    first = end;
  }
}

// Where a short cache has too few parts for the threads, they each take some of the query heads
// too.
void AttentionRunner::add_by_query_heads(const AttentionTask& whole, AttentionSplit split,
                                         int most_groups) {
  int groups = std::clamp(most_groups, 1, whole.heads);
  while (whole.heads % groups != 0) --groups;
  AttentionTask task = whole;
  task.heads /= groups;
  for (int group = 0; group < groups; ++group) {
    scheduler_.add(task, split);
    task.queries += int64_t{task.heads} * task.head_size;
    task.outputs += int64_t{task.heads} * PagedLayout::value_size(task);
    if (task.sinks != nullptr) task.sinks += task.heads;
  }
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
      if (step.keys == nullptr) continue;
      const int64_t offset = (token * cache.shape.kv_heads + kv_head) * size;
      rotate(step.keys + offset, step.key_norm);
      const auto [position, pages] = places_[token];
      const int slot = pages == nullptr
                           ? position
                           : pages[position / kCacheBlockPositions] * kCacheBlockPositions +
                                 position % kCacheBlockPositions;
      const float* value = cache.shape.latent_size == 0 ? step.values + offset : nullptr;
      cache.kernels->store(step.keys + offset, value, size, slot, cache.head(kv_head));
    }
  });
}

}  // namespace dyno::cpu
