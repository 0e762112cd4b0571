#include "compute/engine/layers/attention_layers.h"

#include <algorithm>

#include "base/error.h"

namespace dyno {
namespace {

void require_rope_fits(const AttentionSpec& attention, std::span<const float> factors) {
  const RopeSettings& rope = attention.rope;
  const bool has_factors = rope.uses_frequency_factors && !factors.empty();
  if (!(rope.dimensions >= 0 && rope.dimensions <= attention.dimensions.key_size &&
        rope.base > 0) ||
      (has_factors && std::ssize(factors) != rope.dimensions / 2)) {
    throw Error("the model's RoPE settings do not fit its heads. Download or convert it again.");
  }
}

}  // namespace

AttentionLayers::AttentionLayers(WeightLoader& loader, ResidualStream& stream,
                                 const CacheOptions& cache)
    : device_(loader.device()), stream_(stream) {
  const std::vector<float> rope_factors = loader.rope_factors();
  for (int layer = 0; layer < loader.spec().layer_count(); ++layer) {
    if (const auto* attention = std::get_if<AttentionSpec>(&loader.spec().layers[layer].mixer)) {
      load_layer(loader, layer, *attention);
    }
  }
  allocate_activations();
  for (auto& [index, layer] : layers_) {
    const AttentionDimensions& sizes = layer.spec->dimensions;
    layer.group = &group_for(*layer.spec, rope_factors, cache);
    layer.cache = layer.spec->cache_layer
                      ? layers_.at(*layer.spec->cache_layer).cache
                      : device_.create_cache({sizes.kv_heads, sizes.key_size,
                                              layer.group->pages.cache_positions(), cache.type});
  }
}

void AttentionLayers::load_layer(WeightLoader& loader, int layer, const AttentionSpec& attention) {
  using enum TensorRole;
  loader.select_layer(layer);
  // Without post-norms, a tensor of that name may be the FFN's input norm.
  const bool has_post_norm = loader.spec().layers[layer].norms.has_post_norms;
  Layer loaded{.spec = &attention,
               .input_norm = loader.norm(kAttentionNorm),
               .query = loader.linear(kQuery),
               .key = loader.linear(kKey),
               .value = loader.linear(kValue),
               .output = loader.linear(kAttentionOutput),
               .query_norm = loader.norm(kQueryNorm),
               .key_norm = loader.norm(kKeyNorm),
               .sinks = loader.floats(kSinks),
               .post_norm = has_post_norm ? loader.norm(kPostAttentionNorm) : Norm{}};
  if (attention.style.normalizes_values && attention.dimensions.has_own_cache) {
    loaded.value_norm = loader.norm_with(
        std::vector<float>(static_cast<size_t>(attention.dimensions.value_size), 1));
  }
  layers_.emplace(layer, loaded);
}

// All layers use the same buffers, so each is sized for the layer that needs the most.
void AttentionLayers::allocate_activations() {
  const auto for_widest = [&](auto width_of) {
    int64_t widest = 0;
    for (const auto& [index, layer] : layers_) widest = std::max(widest, width_of(*layer.spec));
    return stream_.allocate(widest);
  };
  queries_ = for_widest([](const AttentionSpec& spec) { return spec.query_rows(); });
  keys_ = for_widest([](const AttentionSpec& spec) { return spec.dimensions.key_width(); });
  values_ = for_widest([](const AttentionSpec& spec) { return spec.dimensions.value_width(); });
  attended_ = for_widest([](const AttentionSpec& spec) { return spec.dimensions.output_width(); });
}

const AttentionLayers::Group& AttentionLayers::group_for(const AttentionSpec& attention,
                                                         std::span<const float> rope_factors,
                                                         const CacheOptions& cache) {
  require_rope_fits(attention, rope_factors);
  const int window = attention.dimensions.window;
  for (const Group& group : groups_) {
    if (group.window == window && group.rope_settings == attention.rope) return group;
  }
  groups_.push_back({window, attention.rope,
                     PageTable(cache.sequences, cache.context, window, stream_.batch_tokens()),
                     RopeTable(attention.rope, rope_factors),
                     stream_.allocate(attention.rope.dimensions)});
  return groups_.back();
}

bool AttentionLayers::can_rewind(int sequence, int position) const {
  return std::all_of(groups_.begin(), groups_.end(), [&](const Group& group) {
    return group.pages.can_rewind(sequence, position);
  });
}

void AttentionLayers::rewind(int sequence, int position) {
  for (Group& group : groups_) group.pages.truncate(sequence, position);
}

void AttentionLayers::start_pass(std::span<const SequenceStart> sequences, int tokens_each) {
  for (Group& group : groups_) {
    const size_t width = 2 * static_cast<size_t>(group.rope.pairs());
    host_angles_.resize(sequences.size() * tokens_each * width);
    float* angles = host_angles_.data();
    group.runs.clear();
    for (const auto [sequence, first] : sequences) {
      group.pages.extend(sequence, first + tokens_each);
      group.runs.push_back({tokens_each, first, group.pages.pages(sequence)});
      for (int token = 0; token < tokens_each; ++token, angles += width) {
        group.rope.angles(first + token, angles);
      }
    }
    device_.write(host_angles_, group.angles);
  }
  device_.end_of(Operation::kRopeAndStore);
}

std::vector<std::span<const SequenceRun>> AttentionLayers::runs() const {
  std::vector<std::span<const SequenceRun>> all;
  all.reserve(groups_.size());
  for (const Group& group : groups_) all.emplace_back(group.runs);
  return all;
}

void AttentionLayers::project_inputs(const Layer& layer, const DevicePlan* plan) {
  const Projection inputs[] = {projection_to(queries_, layer.query),
                               projection_to(keys_, layer.key),
                               projection_to(values_, layer.value)};
  // A layer without a key matrix has no value matrix either.
  const auto count = std::count_if(std::begin(inputs), std::end(inputs),
                                   [](const Projection& input) { return input.matrix != nullptr; });
  device_.project(stream_.input(layer.input_norm), {inputs, static_cast<size_t>(count)}, plan);
  device_.end_of(Operation::kQueryKeyValue);
  if (layer.value_norm.weights == nullptr) return;
  const AttentionDimensions& sizes = layer.spec->dimensions;
  device_.normalize({layer.spec->values_are_keys ? keys_ : values_,
                     stream_.tokens() * sizes.kv_heads, layer.value_norm},
                    sizes.value_size, {values_});
}

void AttentionLayers::run(int index, const PlanBook::Layer& plans) {
  const Layer& layer = layers_.at(index);
  const AttentionSpec& attention = *layer.spec;
  const Group& group = *layer.group;
  project_inputs(layer, plans.query_key_value);
  // The stream drops rows only in a pass of one sequence.
  const int dropped = stream_.first_token();
  const SequenceRun& whole = group.runs.front();
  const SequenceRun rest[] = {
      {whole.tokens - dropped, whole.first_position + dropped, whole.pages}};
  const bool stores = attention.dimensions.has_own_cache;
  const int pairs = group.rope.pairs();
  const RopePairing pairing =
      attention.style.rotates_halves ? RopePairing::kHalves : RopePairing::kAdjacent;
  device_.attend(
      {.queries = queries_,
       .keys = stores ? keys_ : nullptr,
       .values = stores ? values_ : nullptr,
       .outputs = attended_,
       .sequences = dropped == 0 ? std::span(group.runs) : std::span<const SequenceRun>(rest),
       .heads = attention.dimensions.heads,
       .query_norm = layer.query_norm,
       .key_norm = layer.key_norm,
       .rotation = {group.angles + int64_t{dropped} * 2 * pairs, pairs, pairing},
       .scale = attention.scale,
       .window = group.window,
       .sinks = layer.sinks,
       .has_query_gates = attention.style.has_query_gates},
      *layer.cache, plans.attention);
  device_.end_of(Operation::kAttention);
  stream_.add_projection(attended_, layer.output, layer.post_norm, plans.attention_output);
  device_.end_of(Operation::kAttentionOutput);
}

}  // namespace dyno
