#include "compute/engine/cpu/attention.h"

#include <algorithm>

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
  const int threads = workers_.pool().size();
  const int whole_tasks = cache.shape.kv_heads * static_cast<int>(step.sequences.size());
  for (int kv_head = 0; kv_head < cache.shape.kv_heads; ++kv_head) {
    int first_token = 0;
    for (const SequenceRun& run : step.sequences) {
      const AttentionTask whole = whole_task(step, run, first_token, cache, kv_head);
      scheduler_.add(whole, PagedLayout::choose_split(whole, whole_tasks, threads, plan));
      first_token += run.tokens;
    }
  }
  scheduler_.run(*cache.kernels);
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
