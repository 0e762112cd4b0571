#include "plugin/flash_attention.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <functional>

#include "plugin/weight_buffer.h"

namespace dyno::plugin {
namespace {

// These are the node's sources and parameters, in ggml's order.
enum Source { kQueries, kKeys, kValues, kMask, kSinks, kPlaces, kFirstUnknownSource };
enum Parameter { kScale, kAlibiBias, kScoreLimit, kPrecision, kMaxSeen, kFirstUnknownParameter };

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

// Returns one task for all of a stream, which is llama.cpp's word for a sequence with its own KV
// cache.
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
  const auto streams = static_cast<int>(node.ne[3]);
  const int threads = workers_.pool().size();
  scheduler_.clear();
  for (int stream = 0; stream < streams; ++stream) {
    const StridedAttentionTask whole = whole_task(node, stream);
    scheduler_.add(whole, cpu::StridedLayout::choose_split(whole, streams, threads));
  }
  scheduler_.run(workers_.kernels().strided_attention);
}

}  // namespace dyno::plugin
