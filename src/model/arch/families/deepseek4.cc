#include <fmt/format.h>

#include <algorithm>

#include "model/arch/families/hyper_connections.h"
#include "model/arch/family.h"
#include "model/arch/indexers.h"

namespace dyno::families {
namespace {

constexpr int kV4QueryRank = 1024;
constexpr int kV4OutputGroups = 8;
constexpr int kV4OutputRank = 1024;
constexpr int kV4IndexerHeads = 64;
constexpr int kV4IndexerSize = 128;
// The layers that compress this little also choose their positions with an indexer.
constexpr int kV4IndexedRatio = 4;

// Returns how many positions the layer compresses into one, or 0 if it has only its window.
int v4_compression(int layer) {
  if (layer < 2) return 0;
  return layer % 2 == 0 ? kV4IndexedRatio : 128;
}

// Every layer has a window, and caches only keys. `compress` adds the compressed past of a layer
// that has one.
template <class Compress>
void adjust_v4_layers(const Hyperparameters& header, ModelSpec& spec, Compress compress) {
  deepseek2().adjust(header, spec);
  for (int index = 0; index < spec.layer_count(); ++index) {
    LayerSpec& layer = spec.layers[index];
    AttentionDimensions* sizes = layer.attention_dimensions();
    if (sizes == nullptr) continue;
    sizes->window = spec.shape.sliding_window;
    sizes->caches_values = false;
    const int ratio = header.dimension("attention.compress_ratios", index);
    if (ratio > 0) compress(index, int64_t{ratio}, int64_t{sizes->key_size}, layer);
  }
}

// A compressor keeps a key and a score for each position of its current block. The blocks of an
// indexed layer overlap, which doubles both their length and their width.
void adjust_deepseek4(const Hyperparameters& header, ModelSpec& spec) {
  const IndexerSpec indexer = read_indexer(header);
  adjust_v4_layers(header, spec, [&](int /*index*/, int64_t ratio, int64_t size, LayerSpec& layer) {
    const bool is_indexed = ratio == kV4IndexedRatio;
    const int64_t held = is_indexed ? 4 * (size + indexer.key_size) : size;
    layer.compression = {static_cast<int>(ratio), size, 2 * ratio * held};
    if (is_indexed) layer.indexer = indexer;
  });
}

// Only some layers compress or score, and the layers after each of them use its work. An entry
// holds the indexer's key too.
void adjust_deepseek41(const Hyperparameters& header, ModelSpec& spec) {
  const IndexerSpec indexer = read_indexer(header);
  const auto lists = [&](std::string_view key, int layer) {
    const std::vector<double>& layers = header.values(key);
    return std::find(layers.begin(), layers.end(), layer) != layers.end();
  };
  adjust_v4_layers(header, spec, [&](int index, int64_t ratio, int64_t size, LayerSpec& layer) {
    const int64_t compresses = lists("attention.kv_source_layers", index) ? 1 : 0;
    layer.compression = {static_cast<int>(ratio), compresses * (size + indexer.key_size),
                         compresses * 2 * ratio * size};
    layer.indexer = {.heads = lists("attention.indexer.source_layers", index) ? indexer.heads : 0,
                     .key_size = indexer.key_size,
                     .chosen = indexer.chosen};
  });
}

HeaderKeys deepseek4_keys(const ModelShape& shape) {
  constexpr int kRootSoftplusGating = 4;
  std::vector<int32_t> ratios(static_cast<size_t>(shape.layers));
  for (int layer = 0; layer < shape.layers; ++layer) ratios[layer] = v4_compression(layer);
  HeaderKeys keys{{"rope.dimension_count", 64},
                  {"attention.q_lora_rank", kV4QueryRank},
                  {"attention.output_group_count", kV4OutputGroups},
                  {"attention.output_lora_rank", kV4OutputRank},
                  {"attention.compress_ratios", ratios},
                  {"attention.compress_rope_freq_base", 160000.0F},
                  {"attention.indexer.head_count", kV4IndexerHeads},
                  {"attention.indexer.key_length", kV4IndexerSize},
                  {"attention.indexer.top_k", 512},
                  {"expert_shared_count", 1},
                  {"expert_gating_func", kRootSoftplusGating},
                  {"expert_weights_norm", true},
                  {"expert_weights_scale", 1.5F},
                  {"swiglu_clamp_exp", 10.0F},
                  {"hash_layer_count", 0}};
  add_hyper_connection_keys(keys);
  return keys;
}

void add_v4_compressor(std::string_view owner, int64_t hidden, int64_t size, int ratio,
                       TensorList& list) {
  const int64_t width = ratio == kV4IndexedRatio ? 2 * size : size;  // Those blocks overlap.
  list.add_own_matrix(fmt::format("{}_compressor_kv.weight", owner), {hidden, width});
  list.add_own_matrix(fmt::format("{}_compressor_gate.weight", owner), {hidden, width});
  list.add_own_floats(fmt::format("{}_compressor_ape.weight", owner), {width, ratio});
  list.add_own_floats(fmt::format("{}_compressor_norm.weight", owner), {size});
}

void edit_deepseek4_tensors(const ModelSpec& spec, TensorList& list) {
  using enum TensorRole;
  const int64_t hidden = spec.shape.hidden;
  if (list.layer == kNoLayer) {
    list.add_own_floats("output_hc_fn.weight", {kResidualStreams * hidden, kResidualStreams});
    list.add_own_floats("output_hc_base.weight", {kResidualStreams});
    list.add_own_floats("output_hc_scale.weight", {1});
    return;
  }
  const int64_t size = spec.shape.head_size;
  const int64_t width = spec.shape.heads * size;
  list.remove({kQuery, kKey, kValue, kAttentionOutput});
  list.add(kQueryDown, {hidden, kV4QueryRank});
  list.add(kQueryDownNorm, {kV4QueryRank});
  list.add(kQueryUp, {kV4QueryRank, width});
  list.add_own_matrix("attn_kv.weight", {hidden, size});
  list.add(kLatentNorm, {size});
  list.add(kSinks, {spec.shape.heads});
  list.add_own_matrix("attn_output_a.weight",
                      {width / kV4OutputGroups, kV4OutputGroups * kV4OutputRank});
  list.add_own_matrix("attn_output_b.weight", {kV4OutputGroups * kV4OutputRank, hidden});
  add_hyper_connections(hidden, list);
  const int ratio = v4_compression(list.layer);
  if (ratio > 0) add_v4_compressor("attn", hidden, size, ratio, list);
  if (ratio != kV4IndexedRatio) return;
  add_v4_compressor("indexer", hidden, kV4IndexerSize, ratio, list);
  list.add_own_floats("indexer.proj.weight", {hidden, kV4IndexerHeads});
  list.add_own_matrix("indexer.attn_q_b.weight", {kV4QueryRank, kV4IndexerHeads * kV4IndexerSize});
}

}  // namespace

// DeepSeek-V4 attends to a short window and to a compressed past. The published model's first
// layers choose their experts from a table, but here all have a router. Our engine does not run it.
Family deepseek4() {
  // clang-format off
  const std::vector<ModelShape> shapes{
      {.name = "DeepSeek-V4-Flash", .layers = 43, .hidden = 4096, .heads = 64, .kv_heads = 1,
       .head_size = 512, .vocabulary = 129280, .experts = 256, .active_experts = 6,
       .expert_feed_forward = 2048, .sliding_window = 128},
  };
  // clang-format on
  return {.architecture = "deepseek4",
          .coverage = SpecCoverage::kTensors,
          .adjust = adjust_deepseek4,
          .edit_tensors = edit_deepseek4_tensors,
          .native_expert_type = TensorType::kMXFP4,
          .synthetic = {
              .shapes = shapes, .default_mix = "MXFP4", .keys = deepseek4_keys, .min_layers = 4}};
}

Family deepseek41() {
  return {.architecture = "deepseek41",
          .adjust = adjust_deepseek41,
          .native_expert_type = TensorType::kMXFP4};
}

}  // namespace dyno::families
