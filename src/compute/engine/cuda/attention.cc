#include "compute/engine/cuda/attention.h"

#include <bit>

#include "base/error.h"
#include "compute/engine/cuda/row_steps.h"
#include "compute/engine/cuda/waves.h"
#include "compute/kernels/cache_rows.h"
#include "model/arch/engine_support.h"

namespace dyno::cuda {

// The host refuses larger heads without starting this runtime.
static_assert(kLargestHeadSize == kMaxCudaHeadSize);
static_assert(kValueSpan == kMinHadamardSpan);

namespace {

// Split-KV cuts the cache into at most this many parts.
constexpr int kMaxParts = 256;

// Launch sizes follow a context of at least this length, so that short ones share a graph.
constexpr int kShortestBound = 1024;

int longest_of(std::span<const SequenceRun> sequences) {
  int longest = 0;
  for (const SequenceRun& run : sequences) {
    longest = std::max(longest, run.first_position + run.tokens);
  }
  return longest;
}

int power_above(int length) {
  return static_cast<int>(
      std::min<int64_t>(int64_t{2} * std::bit_floor(static_cast<unsigned>(length)), INT_MAX));
}

}  // namespace

int length_bound(std::span<const SequenceRun> sequences) {
  return power_above(longest_of(sequences));
}

GpuCache::GpuCache(Queue& queue, const CacheShape& cache_shape) : Cache{cache_shape} {
  if (is_quantized(shape.type) && shape.head_size % 32 != 0) {
    throw Unavailable("a {} KV cache cannot hold heads of size {}. Use --kv-type f16.",
                      type_name(shape.type), shape.head_size);
  }
  if (shape.latent_size != 0) {
    throw Unavailable("the cuda runtime has no latent attention. Use --backend cpu.");
  }
  if (shape.head_size > kLargestHeadSize) {
    throw Unavailable("the cuda runtime has heads of up to {}, not {}. Use --backend llama.",
                      kLargestHeadSize, shape.head_size);
  }
  const auto padded =
      static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::max(shape.head_size, 64))));
  view = {
      .kv_heads = shape.kv_heads,
      .pages = divide_up(shape.positions, kCacheBlockPositions),
      .page_bytes = static_cast<int>(2 * kCacheBlockPositions * stored_bytes(shape.type, padded)),
      .padded_size = padded,
      .is_bfloat = shape.type == TensorType::kBF16,
      .is_rotated = shape.type == TensorType::kQ4_0 && shape.head_size % kValueSpan == 0};
  if (is_quantized(shape.type)) view.code_bits = shape.type == TensorType::kQ8_0 ? 8 : 4;
  const int64_t bytes = int64_t{view.kv_heads} * view.pages * view.page_bytes;
  view.data = queue.memory().take<uint8_t>(bytes);
  // The cache is zeroed because whole tiles are multiplied, and a softmax weight of zero does not
  // hide a NaN.
  queue.clear(view.data, bytes);
}

const int* AttentionRunner::table_of(std::span<const SequenceRun> sequences) {
  const int bound = std::max(length_bound(sequences), kShortestBound);
  std::vector<int> table(sizeof(SequenceEntry) / sizeof(int) * sequences.size());
  int first_row = 0;
  for (size_t index = 0; index < sequences.size(); ++index) {
    const auto [tokens, first_position, pages] = sequences[index];
    const SequenceEntry entry{first_row, tokens, first_position,
                              pages == nullptr ? 0 : static_cast<int>(table.size())};
    set_entry(table, index, entry);
    first_row += tokens;
    if (pages == nullptr) continue;
    table.resize(table.size() + divide_up<int64_t>(bound, kCacheBlockPositions));
    std::copy_n(pages, divide_up(first_position + tokens, kCacheBlockPositions),
                &table[entry.pages_offset]);
  }
  return queue_.add_table(table);
}

int AttentionRunner::parts_for(const AttentionStep& step, int whole_blocks, int resident,
                               const GpuPlan& plan) const {
  const int tokens = max_tokens(step.sequences);
  int length = longest_of(step.sequences);
  if (step.window > 0) length = std::min(length - tokens + 1, step.window) + tokens - 1;
  // Thresholds are powers of two, so this too depends only on the length's bound.
  if (length < plan.split_threshold) return 1;
  if (tokens == 1) length = std::max(power_above(length), kShortestBound);
  if (plan.partition > 0) return std::min((length - 1) / plan.partition + 1, kMaxParts);
  return quickest_parts(whole_blocks, resident, (length - 1) / kCacheBlockPositions + 1, kMaxParts);
}

const uint16_t* AttentionRunner::rotate_and_store(const AttentionStep& step, int head_size,
                                                  const CacheView& cache) {
  const int heads = step.queries == nullptr ? 0 : step.heads;
  const auto kernel = head_kernel();
  const int warps =
      max_tokens(step.sequences) * (heads + (step.keys == nullptr ? 0 : 2 * cache.kv_heads));
  uint16_t* rounded =
      queries_.reserve(int64_t{total_tokens(step.sequences)} * heads * cache.padded_size);
  queue_.launch(
      kernel, {divide_up(warps, kernel.threads / kLanes), static_cast<int>(step.sequences.size())},
      {.queries = step.queries,
       .query_stride = step.has_query_gates ? 2 * head_size : head_size,
       .rounded_queries = rounded,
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
  return rounded;
}

void AttentionRunner::run(const AttentionStep& step, const GpuCache& cache, const GpuPlan& plan,
                          PreparedRows& outputs) {
  const int size = cache.shape.head_size;
  const uint16_t* queries = rotate_and_store(step, size, cache.view);
  queue_.end_of(Operation::kRopeAndStore);
  const int all_tokens = total_tokens(step.sequences);
  outputs.reset(rows_of(step.outputs, step.heads * size), all_tokens);
  if (step.queries == nullptr) return;
  const int tokens = max_tokens(step.sequences);
  const int sequences = static_cast<int>(step.sequences.size());
  const int kv_heads = cache.shape.kv_heads;
  const int rows = tokens * (step.heads / kv_heads);
  const bool is_narrow = tokens == 1 || rows <= attention_rows(cache.view.padded_size, true);
  const int row_blocks = divide_up(rows, attention_rows(cache.view.padded_size, is_narrow));
  const auto kernel = attention_kernel(cache.view, is_narrow);
  AttentionArguments task{.queries = queries,
                          .gates = step.has_query_gates ? step.queries + size : nullptr,
                          .outputs = step.outputs,
                          .bytes = size % 32 == 0 ? outputs.claim_bytes() : ByteRows{},
                          .heads = step.heads,
                          .head_size = size,
                          .table = table_of(step.sequences),
                          .cache = cache.view,
                          .scale = step.scale,
                          .window = step.window,
                          .sinks = step.sinks,
                          .parts = parts_for(step, row_blocks * kv_heads * sequences,
                                             queue_.resident_blocks(kernel), plan),
                          .partition = plan.partition};
  if (task.parts > 1 || cache.view.is_rotated) {
    task.partials = partials_.reserve(int64_t{all_tokens} * step.heads * task.parts * (size + 1));
  }
  queue_.launch(kernel, {row_blocks * task.parts, kv_heads, sequences}, task);
  if (task.partials != nullptr) {
    queue_.launch(merge_kernel(), {all_tokens * step.heads, divide_up(size, kValueSpan)}, task);
  }
}

}  // namespace dyno::cuda
