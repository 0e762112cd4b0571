#include <fmt/format.h>

#include "model/arch/family.h"
#include "model/arch/indexers.h"

namespace dyno::families {
namespace {

constexpr int kQwen4Streams = 4;
constexpr int kQwen4StreamRank = 320;
constexpr int kQwen4IndexerHeads = 4;
constexpr int kQwen4IndexerSize = 128;

// An indexer keeps each position's key, and beside it the pooled key of its block. The layers that
// read the table of n-grams convolve what they read.
void adjust_qwen4exp(const Hyperparameters& header, ModelSpec& spec) {
  qwen35moe().adjust(header, spec);
  const int pool = header.largest_dimension("attention.compress_ratios");
  add_indexers(header, {.cached_rows = pool > 0 ? 2 : 1, .pool = pool}, spec);
  const int streams = header.largest_dimension("hyper_connection.count");
  const int tokens = capped_product(header.largest_dimension("ple.conv_kernel", 1) - 1,
                                    header.largest_dimension("ple.ngram_size"));
  for (const double layer : header.values("ple.layers")) {
    if (!(layer >= 0 && layer < spec.layer_count())) continue;
    spec.layers[static_cast<size_t>(layer)].parallel_mixer =
        short_convolution(int64_t{streams} * spec.shape.hidden, tokens);
  }
}

HeaderKeys qwen4exp_keys(const ModelShape& shape) {
  std::vector<int32_t> ratios(static_cast<size_t>(shape.layers));
  for (size_t layer = 3; layer < ratios.size(); layer += 4) ratios[layer] = 4;
  HeaderKeys keys = qwen35moe().synthetic.keys(shape);
  keys.insert(keys.end(), {{"hyper_connection.count", kQwen4Streams},
                           {"hyper_connection.low_rank", kQwen4StreamRank},
                           {"attention.indexer.head_count", kQwen4IndexerHeads},
                           {"attention.indexer.key_length", kQwen4IndexerSize},
                           {"attention.indexer.top_k", 2048},
                           {"attention.compress_ratios", ratios}});
  return keys;
}

// Hyper-connections take the place of the norms on the residual stream.
void edit_qwen4exp_tensors(const ModelSpec& spec, TensorList& list) {
  const int64_t hidden = spec.shape.hidden;
  const int64_t streams = kQwen4Streams * hidden;
  const auto add_mixer_of_streams = [&](std::string_view prefix) {
    list.add_own_floats(fmt::format("{}_norm.weight", prefix), {streams});
    list.add_own_matrix(fmt::format("{}_down.weight", prefix), {streams, kQwen4StreamRank});
    list.add_own_matrix(fmt::format("{}_up.weight", prefix), {kQwen4StreamRank, streams});
  };
  list.remove(
      {TensorRole::kOutputNorm, TensorRole::kAttentionNorm, TensorRole::kPostAttentionNorm});
  if (list.layer == kNoLayer) return add_mixer_of_streams("output_hc");
  for (const std::string_view prefix : {"hc_attn", "hc_ffn"}) {
    add_mixer_of_streams(prefix);
    list.add_own_floats(fmt::format("{}_inject.weight", prefix), {streams, kQwen4Streams});
  }
  if (!std::holds_alternative<AttentionSpec>(spec.layers[list.layer].mixer)) return;
  list.add_own_floats("indexer.q_proj.weight", {hidden, kQwen4IndexerHeads * kQwen4IndexerSize});
  list.add_own_floats("indexer.k_proj.weight", {hidden, kQwen4IndexerSize});
  list.add_own_floats("indexer.q_norm.weight", {kQwen4IndexerSize});
  list.add_own_floats("indexer.k_norm.weight", {kQwen4IndexerSize});
}

}  // namespace

// Qwen3.8-Flash-Next adds four residual streams and sparse attention to Qwen3.5 with experts. Its
// synthetic model leaves out the table of n-grams, which stays on disk. Our engine does not run it.
Family qwen4exp() {
  Family family = qwen35moe();
  family.architecture = "qwen4exp";
  family.coverage = SpecCoverage::kTensors;
  family.adjust = adjust_qwen4exp;
  family.edit_tensors = edit_qwen4exp_tensors;
  family.synthetic.keys = qwen4exp_keys;
  // clang-format off
  family.synthetic.shapes = {
      {.name = "Qwen3.8-Flash-Next", .layers = 48, .hidden = 2560, .heads = 24, .kv_heads = 2,
       .head_size = 256, .vocabulary = 248320, .experts = 512, .active_experts = 10,
       .expert_feed_forward = 640},
  };
  // clang-format on
  return family;
}

}  // namespace dyno::families
