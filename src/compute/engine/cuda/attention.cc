#include "compute/engine/cuda/attention.h"

#include <bit>
#include <cstring>

#include "base/error.h"
#include "compute/engine/cuda/row_steps.h"
#include "model/arch/engine_support.h"

namespace dyno::cuda {

// The host refuses larger heads without starting this runtime.
static_assert(kLargestHeadSize == kMaxCudaHeadSize);

namespace {

constexpr int kBusyBlocks = 2;  // This many blocks keep one SM busy.
// Split-KV cuts the cache into at most this many parts.
constexpr int kMaxParts = 256;

// Launch sizes follow this rounded-up context length, so that a CUDA graph stays valid until the
// context has doubled.
int lasting_length(int positions) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(positions, 1024))));
}

int max_tokens(std::span<const SequenceRun> sequences) {
  int tokens = 0;
  for (const SequenceRun& run : sequences) tokens = std::max(tokens, run.tokens);
  return tokens;
}

}  // namespace

GpuCache::GpuCache(Queue& queue, const CacheShape& cache_shape) : Cache{cache_shape} {
  if (is_quantized(shape.type)) {
    throw Unavailable("the cuda runtime has no {} KV cache. Use --kv-type f16 or bf16.",
                      type_name(shape.type));
  }
  if (shape.latent_size != 0) {
    throw Unavailable("the cuda runtime has no latent attention. Use --backend cpu.");
  }
  if (shape.head_size > kLargestHeadSize) {
    throw Unavailable("the cuda runtime has heads of up to {}, not {}. Use --backend llama.",
                      kLargestHeadSize, shape.head_size);
  }
  view = {.kv_heads = shape.kv_heads,
          .pages = divide_up(shape.positions, kCacheBlockPositions),
          .padded_size =
              static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(shape.head_size, 64)))),
          .is_bfloat = shape.type == TensorType::kBF16};
  const int64_t values =
      int64_t{2} * view.kv_heads * view.pages * kCacheBlockPositions * view.padded_size;
  view.data = queue.memory().take<uint16_t>(values);
  // The cache is zeroed because whole tiles are multiplied, and a softmax weight of zero does not
  // hide a NaN.
  queue.clear(view.data, values * int64_t{sizeof(uint16_t)});
}

const int* AttentionRunner::table_of(std::span<const SequenceRun> sequences) {
  constexpr size_t kEntryInts = sizeof(SequenceEntry) / sizeof(int);
  std::vector<int> table(kEntryInts * sequences.size());
  int first_row = 0;
  for (size_t index = 0; index < sequences.size(); ++index) {
    const auto [tokens, first_position, pages] = sequences[index];
    const SequenceEntry entry{first_row, tokens, first_position,
                              pages == nullptr ? 0 : static_cast<int>(table.size())};
    std::memcpy(&table[kEntryInts * index], &entry, sizeof entry);
    first_row += tokens;
    if (pages == nullptr) continue;
    table.resize(table.size() + lasting_length(first_position + tokens) / kCacheBlockPositions);
    std::copy_n(pages, divide_up(first_position + tokens, kCacheBlockPositions),
                &table[entry.pages_offset]);
  }
  return queue_.add_table(table);
}

int AttentionRunner::parts_for(const AttentionStep& step, int whole_blocks,
                               const GpuPlan& plan) const {
  int longest = 0;
  for (const SequenceRun& run : step.sequences) {
    longest = std::max(longest, run.first_position + run.tokens);
  }
  if (step.window > 0) longest = std::min(longest, step.window);
  if (longest < plan.split_threshold) return 1;
  const int limit =
      divide_up(lasting_length(longest), std::max(plan.partition, kCacheBlockPositions));
  const int wanted =
      plan.partition > 0 ? kMaxParts : kBusyBlocks * queue_.gpu().multiprocessors / whole_blocks;
  return std::clamp(wanted, 1, std::min(limit, kMaxParts));
}

void AttentionRunner::rotate_and_store(const AttentionStep& step, int head_size,
                                       const CacheView& cache) {
  const int heads = step.queries == nullptr ? 0 : step.heads;
  const auto kernel = head_kernel();
  const int warps = max_tokens(step.sequences) * (heads + 2 * cache.kv_heads);
  queue_.launch(
      kernel, {divide_up(warps, kernel.threads / kLanes), static_cast<int>(step.sequences.size())},
      {.queries = step.queries,
       .keys = step.keys,
       .values = step.values,
       .heads = heads,
       .head_size = head_size,
       .query_norm = row_norm(step.query_norm),
       .key_norm = row_norm(step.key_norm),
       .angles = step.rotation.angles,
       .pairs = step.rotation.pairs,
       .pairing = step.rotation.pairing,
       .table = table_of(step.sequences),
       .cache = cache});
}

void AttentionRunner::run(const AttentionStep& step, const GpuCache& cache, const GpuPlan& plan) {
  const int size = cache.shape.head_size;
  rotate_and_store(step, size, cache.view);
  queue_.end_of(Operation::kRopeAndStore);
  if (step.queries == nullptr) return;
  const int tokens = max_tokens(step.sequences);
  const bool is_decode = tokens == 1;
  const int sequences = static_cast<int>(step.sequences.size());
  const int kv_heads = cache.shape.kv_heads;
  const int row_blocks = divide_up(tokens * (step.heads / kv_heads), attention_rows(is_decode));
  AttentionArguments task{.queries = step.queries,
                          .outputs = step.outputs,
                          .heads = step.heads,
                          .head_size = size,
                          .table = table_of(step.sequences),
                          .cache = cache.view,
                          .scale = step.scale,
                          .window = step.window,
                          .sinks = step.sinks};
  if (is_decode) {
    queue_.mark_decode_step();
    task.parts = parts_for(step, row_blocks * kv_heads * sequences, plan);
    task.partition = plan.partition;
  }
  if (task.parts > 1) {
    task.partials = partials_.reserve(int64_t{sequences} * step.heads * task.parts * (size + 1));
  }
  queue_.launch(attention_kernel(cache.view, is_decode),
                {row_blocks * task.parts, kv_heads, sequences}, task);
  if (task.parts > 1) {
    queue_.launch(merge_kernel(), {sequences * step.heads, divide_up(size, kLanes)}, task);
  }
}

}  // namespace dyno::cuda
