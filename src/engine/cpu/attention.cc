#include "engine/cpu/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/cpu/row_steps.h"

namespace dyno::cpu {
namespace {

// Enough rows to pay for converting each block of the cache; their queries and outputs still fit
// the second cache with room to spare.
constexpr int kTaskRows = 192;

// All the query heads of `kv_head`, for every token, over the whole cache.
AttentionTask whole_task(const AttentionStep& step, const BlockCache& cache, int64_t kv_head) {
  const int size = cache.shape.head_size;
  const int group = step.heads / cache.shape.kv_heads;
  return {.queries = step.queries + kv_head * group * size,
          .outputs = step.outputs + kv_head * group * size,
          .query_stride = int64_t{step.heads} * size,
          .output_stride = int64_t{step.heads} * size,
          .tokens = step.tokens,
          .heads = group,
          .head_size = size,
          .first_position = step.first_position,
          .cache = cache.head(kv_head),
          .begin = 0,
          .end = step.first_position + step.tokens,
          .scale = step.scale,
          .log2_sums = nullptr,
          .scratch = nullptr};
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

void AttentionRunner::run(const AttentionStep& step, const BlockCache& cache) {
  rotate_and_store(step, cache);
  workers_.end_of(Operation::kRopeAndStore);
  if (step.queries == nullptr) return;
  const int group = step.heads / cache.shape.kv_heads;
  const int task_tokens = std::min(step.tokens, divide_up(kTaskRows, group));
  workers_.reserve_scratch(
      cache.kernels->scratch_bytes(task_tokens * group, cache.shape.head_size));
  // The fewest parts that give every thread the same number of tasks.
  const int threads = workers_.pool().size();
  const int blocks = divide_up(step.first_position + step.tokens, kCacheBlockPositions);
  const int parts = std::min(threads / std::gcd(threads, cache.shape.kv_heads), blocks / 2);
  if (task_tokens == step.tokens && parts > 1) return attend_in_parts(step, cache, parts);
  attend_whole(step, cache, task_tokens);
}

void AttentionRunner::rotate_and_store(const AttentionStep& step, const BlockCache& cache) {
  const RowKernels& row = workers_.kernels().row;
  const int size = cache.shape.head_size;
  const int group = step.queries == nullptr ? 0 : step.heads / cache.shape.kv_heads;
  const int64_t runs = divide_up(step.tokens, kCacheBlockPositions);
  workers_.pool().for_each(cache.shape.kv_heads * runs, [&](int64_t task, int /*thread*/) {
    const int64_t kv_head = task / runs;
    const int64_t first = task % runs * kCacheBlockPositions;
    const int64_t end = std::min<int64_t>(step.tokens, first + kCacheBlockPositions);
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
      cache.kernels->store(step.keys + offset, step.values + offset, size,
                           step.first_position + static_cast<int>(token), cache.head(kv_head));
    }
  });
}

void AttentionRunner::attend_whole(const AttentionStep& step, const BlockCache& cache,
                                   int task_tokens) {
  const int64_t runs = divide_up(step.tokens, task_tokens);
  workers_.pool().for_each(cache.shape.kv_heads * runs, [&](int64_t index, int thread) {
    AttentionTask task = whole_task(step, cache, index / runs);
    // The latest tokens see the most; taking them first leaves short tasks for the end.
    const int first = static_cast<int>(runs - 1 - index % runs) * task_tokens;
    task.queries += first * task.query_stride;
    task.outputs += first * task.output_stride;
    task.tokens = std::min(task_tokens, step.tokens - first);
    task.first_position += first;
    task.scratch = workers_.scratch(thread);
    cache.kernels->attend(task);
  });
}

void AttentionRunner::attend_in_parts(const AttentionStep& step, const BlockCache& cache,
                                      int parts) {
  const int size = cache.shape.head_size;
  const int64_t group = step.heads / cache.shape.kv_heads;
  const int64_t rows = step.tokens * group;
  const int64_t tasks = int64_t{cache.shape.kv_heads} * parts;
  part_sums_.resize(static_cast<size_t>(tasks * rows));
  part_outputs_.resize(part_sums_.size() * size);
  workers_.pool().for_each(tasks, [&](int64_t index, int thread) {
    AttentionTask task = whole_task(step, cache, index / parts);
    const int64_t blocks = divide_up(task.end, kCacheBlockPositions);
    const auto border = [&](int64_t part) {
      return static_cast<int>(blocks * part / parts) * kCacheBlockPositions;
    };
    task.begin = border(index % parts);
    task.end = std::min(task.end, border(index % parts + 1));
    task.outputs = &part_outputs_[index * rows * size];
    task.output_stride = group * size;
    task.log2_sums = &part_sums_[index * rows];
    task.scratch = workers_.scratch(thread);
    cache.kernels->attend(task);
  });
  // Each part counts by its share of the softmax's denominator.
  workers_.pool().for_each(cache.shape.kv_heads, [&](int64_t kv_head, int /*thread*/) {
    const AttentionTask whole = whole_task(step, cache, kv_head);
    for (int64_t row = 0; row < rows; ++row) {
      const auto index = [&](int part) { return (kv_head * parts + part) * rows + row; };
      float largest = -HUGE_VALF;
      for (int part = 0; part < parts; ++part) largest = std::max(largest, part_sums_[index(part)]);
      float total = 0;
      for (int part = 0; part < parts; ++part) {
        total += part_sums_[index(part)] = std::exp2(part_sums_[index(part)] - largest);
      }
      float* output = whole.outputs + row / group * whole.output_stride + row % group * size;
      std::fill_n(output, size, 0.0F);
      for (int part = 0; part < parts; ++part) {
        workers_.kernels().row.add_scaled(output, &part_outputs_[index(part) * size],
                                          part_sums_[index(part)] / total, size);
      }
    }
  });
}

}  // namespace dyno::cpu
