#include "plugin/flash_attention.h"

#include <algorithm>
#include <bit>
#include <climits>

#include "compute/ops/attention_parts.h"
#include "plugin/weight_buffer.h"

namespace dyno::plugin {
namespace {

// The node's sources and parameters, as ggml numbers them.
enum Source { kQueries, kKeys, kValues, kMask, kSinks, kPlaces, kFirstUnknownSource };
enum Parameter { kScale, kAlibiBias, kScoreLimit, kPrecision, kMostSeen, kFirstUnknownParameter };

// Enough for threads to even out their shares, and long enough for the prefetch to get going.
constexpr int kTasksPerThread = 2;
constexpr int kFewestPartBlocks = 4;

float parameter_of(const ggml_tensor& node, Parameter parameter) {
  return std::bit_cast<float>(node.op_params[parameter]);
}

bool is_readable_cache(const ggml_tensor& cache) {
  return std::count(std::begin(kStridedCacheTypes), std::end(kStridedCacheTypes), type_of(cache)) >
             0 &&
         cache.ne[0] % kStridedHeadStep == 0 && cache.nb[0] == ggml_type_size(cache.type) &&
         cache.ne[1] < INT_MAX;
}

template <class Value>
Value* data_of(const ggml_tensor* tensor, int64_t stream = 0, int dimension = 3) {
  if (tensor == nullptr) return nullptr;
  return reinterpret_cast<Value*>(static_cast<uint8_t*>(tensor->data) +
                                  stream % tensor->ne[dimension] * tensor->nb[dimension]);
}

// All of one stream, which is llama.cpp's word for a sequence with a cache of its own.
StridedAttentionTask whole_task(const ggml_tensor& node, int stream) {
  const ggml_tensor& queries = *node.src[kQueries];
  const ggml_tensor& keys = *node.src[kKeys];
  const ggml_tensor* mask = node.src[kMask];
  const ggml_tensor* places = node.src[kPlaces];
  const auto rows_of = [&](const ggml_tensor& cache) {
    return StridedRows{data_of<uint8_t>(&cache, stream), type_of(cache),
                       static_cast<int>(cache.ne[0]), static_cast<int64_t>(cache.nb[1]),
                       static_cast<int64_t>(cache.nb[2])};
  };
  return {.queries = data_of<float>(&queries, stream),
          .query_stride = static_cast<int64_t>(queries.nb[1] / sizeof(float)),
          .query_head_stride = static_cast<int64_t>(queries.nb[2] / sizeof(float)),
          .outputs = data_of<float>(&node, stream),
          .output_stride = node.ne[0] * node.ne[1],
          .tokens = static_cast<int>(queries.ne[1]),
          .kv_heads = static_cast<int>(keys.ne[2]),
          .group = static_cast<int>(queries.ne[2] / keys.ne[2]),
          .keys = rows_of(keys),
          .values = rows_of(*node.src[kValues]),
          .begin = 0,
          .end = static_cast<int>(places == nullptr ? keys.ne[1] : places->ne[0]),
          .scale = parameter_of(node, kScale),
          .score_limit = parameter_of(node, kScoreLimit),
          .mask = data_of<uint16_t>(mask, stream),
          .mask_stride = mask == nullptr ? 0 : static_cast<int64_t>(mask->nb[1] / sizeof(uint16_t)),
          .places = data_of<int32_t>(places, stream, 1),
          .sinks = data_of<float>(node.src[kSinks])};
}

StridedAttentionTask for_heads(StridedAttentionTask task, int64_t first, int count) {
  task.kv_heads = count;
  task.keys.data += first * task.keys.head_bytes;
  task.values.data += first * task.values.head_bytes;
  task.queries += first * task.group * task.query_head_stride;
  task.outputs += first * task.group * task.values.size;
  if (task.sinks != nullptr) task.sinks += first * task.group;
  return task;
}

}  // namespace

bool can_attend(const ggml_tensor& node) {
  if (node.op != GGML_OP_FLASH_ATTN_EXT) return false;
  const ggml_tensor& queries = *node.src[kQueries];
  const ggml_tensor& keys = *node.src[kKeys];
  const ggml_tensor& values = *node.src[kValues];
  const ggml_tensor* mask = node.src[kMask];
  const bool has_nothing_new =
      std::all_of(node.src + kFirstUnknownSource, std::end(node.src), std::logical_not()) &&
      std::all_of(node.op_params + kFirstUnknownParameter, std::end(node.op_params),
                  std::logical_not());
  return has_nothing_new && parameter_of(node, kAlibiBias) == 0 && queries.type == GGML_TYPE_F32 &&
         queries.nb[0] == sizeof(float) && is_readable_cache(keys) && is_readable_cache(values) &&
         keys.ne[2] == values.ne[2] && keys.ne[3] == values.ne[3] &&
         (keys.ne[3] == 1 || keys.ne[3] == queries.ne[3]) && ggml_is_contiguous(&node) &&
         (mask == nullptr || (mask->type == GGML_TYPE_F16 && mask->ne[2] == 1));
}

void FlashAttention::run(const ggml_tensor& node) {
  const StridedAttentionTask first = whole_task(node, 0);
  const auto streams = static_cast<int>(node.ne[3]);
  const int head_rows = first.tokens * first.group;
  const int wanted_tasks = divide_up(kTasksPerThread * workers_.pool().size(), streams);
  const int most_parts = first.end / (kFewestPartBlocks * kCacheBlockPositions);
  const int parts = std::max(1, std::min(wanted_tasks, most_parts));
  int task_heads = std::clamp(std::min(first.kv_heads / divide_up(wanted_tasks, parts),
                                       cpu::kAttentionTaskRows / head_rows),
                              1, first.kv_heads);
  while (first.kv_heads % task_heads != 0) --task_heads;
  const bool is_by_positions = parts > 1 && head_rows <= cpu::kAttentionTaskRows;
  if (is_by_positions) {
    part_sums_.resize(static_cast<size_t>(ggml_nrows(&node) * parts));
    part_outputs_.resize(part_sums_.size() * first.values.size);
  }
  tasks_.clear();
  for (int stream = 0; stream < streams; ++stream) {
    if (is_by_positions) {
      add_by_positions(whole_task(node, stream), stream, parts, task_heads);
    } else {
      add_by_tokens(whole_task(node, stream));
    }
  }
  const StridedAttentionKernels& kernels = workers_.kernels().strided_attention;
  int64_t scratch_bytes = 0;
  for (const StridedAttentionTask& task : tasks_) {
    scratch_bytes = std::max(scratch_bytes, kernels.scratch_bytes(task));
  }
  workers_.reserve_scratch(scratch_bytes);
  workers_.pool().for_each(std::ssize(tasks_), [&](int64_t index, int thread) {
    StridedAttentionTask task = tasks_[index];
    task.scratch = workers_.scratch(thread);
    kernels.attend(task);
  });
  if (is_by_positions) merge(node, parts, task_heads);
}

// The latest tokens see the most; taking them first leaves short tasks for the end.
void FlashAttention::add_by_tokens(const StridedAttentionTask& whole) {
  const int task_tokens = divide_up(cpu::kAttentionTaskRows, whole.group);
  for (int head = 0; head < whole.kv_heads; ++head) {
    for (int first = round_up(whole.tokens, task_tokens) - task_tokens; first >= 0;
         first -= task_tokens) {
      StridedAttentionTask& task = tasks_.emplace_back(for_heads(whole, head, 1));
      task.tokens = std::min(task_tokens, whole.tokens - first);
      task.queries += first * task.query_stride;
      task.outputs += first * task.output_stride;
      if (task.mask != nullptr) task.mask += first * task.mask_stride;
    }
  }
}

void FlashAttention::add_by_positions(const StridedAttentionTask& whole, int stream, int parts,
                                      int task_heads) {
  const int64_t blocks = divide_up(whole.end, kCacheBlockPositions);
  const auto border = [&](int part) {
    return std::min(whole.end, static_cast<int>(blocks * part / parts) * kCacheBlockPositions);
  };
  const int64_t task_rows = int64_t{whole.tokens} * task_heads * whole.group;
  int64_t row = int64_t{stream} * whole.kv_heads / task_heads * parts * task_rows;
  for (int head = 0; head < whole.kv_heads; head += task_heads) {
    for (int part = 0; part < parts; ++part, row += task_rows) {
      StridedAttentionTask& task = tasks_.emplace_back(for_heads(whole, head, task_heads));
      task.begin = border(part);
      task.end = border(part + 1);
      task.outputs = &part_outputs_[row * task.values.size];
      task.output_stride = int64_t{task_heads} * task.group * task.values.size;
      task.log2_sums = &part_sums_[row];
      if (part > 0) task.sinks = nullptr;
    }
  }
}

// A task for each token's heads in one run of KV heads.
void FlashAttention::merge(const ggml_tensor& node, int parts, int task_heads) {
  const int64_t size = node.ne[0];
  const int64_t tokens = node.ne[2];
  const int64_t heads = int64_t{task_heads} * tasks_.front().group;
  const int64_t runs = node.ne[1] / heads;
  workers_.pool().for_each(node.ne[3] * runs * tokens, [&](int64_t task, int /*thread*/) {
    const int64_t token = task % tokens;
    const int64_t run = task / tokens;
    float* outputs = data_of<float>(&node, run / runs) + (token * runs + run % runs) * heads * size;
    for (int64_t head = 0; head < heads; ++head) {
      const int64_t row = (run * parts * tokens + token) * heads + head;
      cpu::merge_parts(workers_.kernels().row,
                       {&part_outputs_[row * size], &part_sums_[row], parts, tokens * heads},
                       static_cast<int>(size), outputs + head * size);
    }
  });
}

}  // namespace dyno::plugin
