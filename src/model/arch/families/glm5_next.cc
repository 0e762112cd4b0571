#include <fmt/format.h>

#include "model/arch/families/hyper_connections.h"
#include "model/arch/family.h"
#include "model/arch/indexers.h"

namespace dyno::families {
namespace {

constexpr int kGlmAttentionInterval = 4;
constexpr int kGlmIndexerHeads = 32;
constexpr int kGlmIndexerSize = 128;
constexpr int kGlmIndexerPool = 4;

// An indexer keeps each position's key and gate, and beside them the pooled key of its block.
void adjust_glm5_next(const Hyperparameters& header, ModelSpec& spec) {
  deepseek2().adjust(header, spec);
  const int pool = header.largest_dimension("attention.indexer.kpool");
  add_indexers(header, {.cached_rows = pool > 0 ? 3 : 1, .pool = pool}, spec);
}

HeaderKeys glm5_next_keys(const ModelShape& shape) {
  std::vector<int32_t> kv_heads(static_cast<size_t>(shape.layers));
  for (int layer = kGlmAttentionInterval; layer <= shape.layers; layer += kGlmAttentionInterval) {
    kv_heads[layer - 1] = shape.kv_heads;
  }
  HeaderKeys keys{{"feed_forward_length", shape.feed_forward},
                  {"attention.head_count_kv", kv_heads},
                  {"rope.dimension_count", 0},
                  {"attention.layer_norm_epsilon", 1e-6F},
                  {"attention.q_lora_rank", 1536},
                  {"attention.kv_lora_rank", shape.head_size},
                  {"attention.key_length_mla", 256},
                  {"attention.value_length_mla", 256},
                  {"attention.indexer.head_count", kGlmIndexerHeads},
                  {"attention.indexer.key_length", kGlmIndexerSize},
                  {"attention.indexer.top_k", 2048},
                  {"attention.indexer.kpool", kGlmIndexerPool},
                  {"ssm.conv_kernel", 4},
                  {"kda.head_dim", 128},
                  {"kda.gate_lower_bound", -5.0F},
                  {"leading_dense_block_count", 3},
                  {"expert_shared_count", 1},
                  {"expert_weights_norm", true},
                  {"expert_weights_scale", 2.5F}};
  add_hyper_connection_keys(keys);
  return keys;
}

void edit_kda_tensors(int64_t hidden, const RecurrentSpec& kda, TensorList& list) {
  using enum TensorRole;
  const int64_t inner = kda.inner_size;
  list.remove({kFusedQkv, kRecurrentGate, kDecay, kDecayBias, kConvolution, kRecurrentOutput});
  for (const TensorRole role : {kQuery, kKey, kValue}) list.add(role, {hidden, inner});
  for (const char part : {'q', 'k', 'v'}) {
    list.add_own_floats(fmt::format("ssm_conv1d_{}.weight", part),
                        {kda.history_tokens + 1, 1, inner});
  }
  // The decay (f) and the output's gate (g) are both projected through a low rank.
  for (const char part : {'f', 'g'}) {
    list.add_own_matrix(fmt::format("ssm_{}_a.weight", part), {hidden, kda.state_size});
    list.add_own_matrix(fmt::format("ssm_{}_b.weight", part), {kda.state_size, inner});
  }
  list.add(kDecayBias, {inner});
  list.add(kAttentionOutput, {inner, hidden});
}

void edit_glm5_next_tensors(const ModelSpec& spec, TensorList& list) {
  if (list.layer == kNoLayer) return;
  const int64_t hidden = spec.shape.hidden;
  const MixerSpec& mixer = spec.layers[list.layer].mixer;
  add_hyper_connections(hidden, list);
  if (const auto* kda = std::get_if<RecurrentSpec>(&mixer)) edit_kda_tensors(hidden, *kda, list);
  if (!std::holds_alternative<LatentAttentionSpec>(mixer)) return;
  deepseek32().edit_tensors(spec, list);
  list.add_own_matrix("indexer_compressor_gate.weight", {hidden, kGlmIndexerSize});
  list.add_own_floats("indexer_compressor_ape.weight", {kGlmIndexerSize, kGlmIndexerPool});
}

}  // namespace

// GLM-5.3-Flash has three KDA layers to each layer of sparse latent attention. Our engine does not
// run it.
Family glm5_next() {
  // clang-format off
  const std::vector<ModelShape> shapes{
      {.name = "GLM-5.3-Flash", .layers = 45, .hidden = 4096, .feed_forward = 12288, .heads = 64,
       .kv_heads = 1, .head_size = 512, .vocabulary = 154880, .experts = 288, .active_experts = 8,
       .expert_feed_forward = 2048},
  };
  // clang-format on
  return {
      .architecture = "glm5-next",
      .coverage = SpecCoverage::kTensors,
      .recurrence = {RecurrenceRule::Layers::kWithoutKvHeads, RecurrentSpec::Kind::kKda},
      .adjust = adjust_glm5_next,
      .edit_tensors = edit_glm5_next_tensors,
      .synthetic = {.shapes = shapes, .keys = glm5_next_keys, .min_layers = kGlmAttentionInterval}};
}

}  // namespace dyno::families
