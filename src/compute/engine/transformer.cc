#include "compute/engine/transformer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "model/arch/engine_support.h"
#include "model/quant/quantize.h"

namespace dyno {
namespace {

void add_embedding_update(const LowRankUpdate& update, int64_t token, std::span<float> row) {
  const float* lora_a = &update.lora_a[token * update.rank];
  const float* lora_b = update.lora_b.data();
  for (float& value : row) {
    value += update.scale * std::inner_product(lora_a, lora_a + update.rank, lora_b, 0.0F);
    lora_b += update.rank;
  }
}

const AttentionSpec& attention_of(const LayerSpec& layer) {
  return std::get<AttentionSpec>(layer.mixer);
}

void require_rope_fits(const AttentionSpec& attention, std::span<const float> factors) {
  const RopeSettings& rope = attention.rope;
  if (!(rope.dimensions >= 0 && rope.dimensions <= attention.dimensions.key_size &&
        rope.base > 0) ||
      (!factors.empty() && std::ssize(factors) != rope.dimensions / 2)) {
    throw Error("the model's RoPE settings do not fit its heads. Download or convert it again.");
  }
}

}  // namespace

Transformer::Transformer(const GgufModel& model, Device& device, const TransformerOptions& options)
    : device_(device),
      spec_(read_runnable_spec(model)),
      context_(options.cache.context),
      batch_tokens_(std::max(std::min(options.batch_tokens, context_), options.cache.sequences)),
      weights_(upload_weights(model, options.adapter, spec_, options.choose_layout, device)),
      plans_({model, spec_, options.cache, options.choose_layout}, spec_.layer_count(),
             options.choose_plan),
      positions_(static_cast<size_t>(options.cache.sequences)) {
  allocate_activations();
  create_groups(options.cache.sequences);
  for (const LayerSpec& layer : spec_.layers) {
    const AttentionSpec& attention = attention_of(layer);
    const LayerGroup* group = find_group(attention);
    const AttentionDimensions& sizes = attention.dimensions;
    layers_.push_back(
        {group, device.create_cache({sizes.kv_heads, sizes.key_size, group->pages.cache_positions(),
                                     options.cache.type})});
  }
  stored_row_.resize(
      static_cast<size_t>(stored_bytes(weights_.embedding->type, spec_.shape.hidden)));
}

// All layers use the same buffers, so each is sized for the layer that needs the most.
void Transformer::allocate_activations() {
  const auto for_widest = [&](int64_t (AttentionDimensions::*width)() const) {
    int64_t widest = 0;
    for (const LayerSpec& layer : spec_.layers) {
      widest = std::max(widest, (attention_of(layer).dimensions.*width)());
    }
    return allocate_for_batch(widest);
  };
  const bool has_post_norms =
      std::any_of(spec_.layers.begin(), spec_.layers.end(),
                  [](const LayerSpec& layer) { return layer.norms.has_post_norms; });
  residual_ = allocate_for_batch(spec_.shape.hidden);
  branch_ = has_post_norms ? allocate_for_batch(spec_.shape.hidden) : nullptr;
  queries_ = for_widest(&AttentionDimensions::query_width);
  keys_ = for_widest(&AttentionDimensions::key_width);
  values_ = for_widest(&AttentionDimensions::value_width);
  attended_ = for_widest(&AttentionDimensions::output_width);
  device_logits_ = device_.allocate(int64_t{kLogitTokens} * vocabulary());
}

void Transformer::create_groups(int sequences) {
  std::multimap<int, const AttentionSpec*> by_window;
  for (const LayerSpec& layer : spec_.layers) {
    by_window.emplace(attention_of(layer).dimensions.window, &attention_of(layer));
  }
  for (const auto& [window, attention] : by_window) {
    require_rope_fits(*attention, weights_.rope_factors);
    if (find_group(*attention) != nullptr) continue;
    const RopeSettings& rope = attention->rope;
    groups_.push_back({window, rope, PageTable(sequences, context_, window, batch_tokens_),
                       RopeTable(rope, weights_.rope_factors),
                       allocate_for_batch(rope.dimensions)});
  }
}

const Transformer::LayerGroup* Transformer::find_group(const AttentionSpec& attention) const {
  for (const LayerGroup& group : groups_) {
    if (group.window == attention.dimensions.window && group.rope_settings == attention.rope) {
      return &group;
    }
  }
  return nullptr;
}

int Transformer::position(int sequence) const {
  if (sequence < 0 || sequence >= std::ssize(positions_)) {
    throw Error("there is no sequence {}: the cache has {}, from 0", sequence, positions_.size());
  }
  return positions_[sequence];
}

void Transformer::rewind(int position, int sequence) {
  if (const int held = this->position(sequence); position < 0 || position > held) {
    throw Error("cannot rewind to position {} from {}", position, held);
  }
  for (const LayerGroup& group : groups_) {
    if (!group.pages.can_rewind(sequence, position)) position = 0;
  }
  for (LayerGroup& group : groups_) group.pages.truncate(sequence, position);
  positions_[sequence] = position;
}

void Transformer::require_room(std::span<const int> tokens, int sequence) const {
  if (std::ssize(tokens) > context_ - position(sequence)) {
    throw Error("{} more tokens do not fit a context of {} that holds {}", tokens.size(), context_,
                position(sequence));
  }
  for (const int token : tokens) {
    if (token < 0 || token >= vocabulary()) {
      throw Error("token {} is outside the model's {} embeddings", token, vocabulary());
    }
  }
}

std::span<const float> Transformer::forward(std::span<const int> tokens, int logit_tokens,
                                            int sequence) {
  require_room(tokens, sequence);
  logits_.clear();
  while (!tokens.empty()) {
    const int count = std::min(batch_tokens_, static_cast<int>(tokens.size()));
    const int later = static_cast<int>(tokens.size()) - count;
    run_pass(tokens.first(static_cast<size_t>(count)), {&sequence, 1},
             std::clamp(logit_tokens - later, 0, count));
    tokens = tokens.subspan(static_cast<size_t>(count));
  }
  // With no logits to read back, a GPU would still be working, and the next call would be charged.
  if (logits_.empty()) device_.finish();
  return logits_;
}

std::span<const float> Transformer::step(std::span<const int> tokens,
                                         std::span<const int> sequences) {
  if (tokens.size() != sequences.size() ||
      std::set(sequences.begin(), sequences.end()).size() != tokens.size()) {
    throw Error("a step needs one token for each sequence, and each sequence only once");
  }
  for (size_t index = 0; index < tokens.size(); ++index) {
    require_room(tokens.subspan(index, 1), sequences[index]);
  }
  logits_.clear();
  if (!tokens.empty()) run_pass(tokens, sequences, static_cast<int>(tokens.size()));
  return logits_;
}

void Transformer::run_pass(std::span<const int> tokens, std::span<const int> sequences,
                           int logit_tokens) {
  const int count = static_cast<int>(tokens.size());
  const int tokens_each = count / static_cast<int>(sequences.size());
  const std::vector<PlanBook::Layer>& plans =
      plans_.layers(tokens_each == 1 ? Phase::kDecode : Phase::kPrefill, count);
  embed(tokens);
  prepare_positions(sequences, tokens_each);
  const int last = spec_.layer_count() - 1;
  for (int layer = 0; layer <= last; ++layer) {
    run_attention(layer, count, plans[layer]);
    // Only the logits depend on the last layer's FFN, so other rows skip it, as in llama.cpp.
    const int kept = layer < last ? count : logit_tokens;
    if (kept > 0) {
      run_feed_forward(layer, count - kept, kept,
                       kept == count ? plans[layer].feed_forward : FeedForwardPlans{});
    }
  }
  for (int first = count - logit_tokens; first < count; first += kLogitTokens) {
    append_logits(first, std::min(kLogitTokens, count - first));
  }
  for (const int sequence : sequences) positions_[sequence] += tokens_each;
}

void Transformer::embed(std::span<const int> tokens) {
  const Tensor& table = *weights_.embedding;
  const auto hidden = static_cast<size_t>(spec_.shape.hidden);
  staging_.resize(tokens.size() * hidden);
  for (size_t index = 0; index < tokens.size(); ++index) {
    table.file->copy(table.offset + tokens[index] * std::ssize(stored_row_), stored_row_);
    const std::span<float> row = std::span(staging_).subspan(index * hidden, hidden);
    dequantize(table.type, stored_row_.data(), row);
    if (weights_.embedding_update) {
      add_embedding_update(*weights_.embedding_update, tokens[index], row);
    }
    for (float& value : row) value *= spec_.embedding_scale;
  }
  device_.write(staging_, residual_);
  device_.end_of(Operation::kEmbedding);
}

void Transformer::prepare_positions(std::span<const int> sequences, int tokens_each) {
  for (LayerGroup& group : groups_) {
    const size_t width = 2 * static_cast<size_t>(group.rope.pairs());
    staging_.resize(sequences.size() * tokens_each * width);
    float* angles = staging_.data();
    group.runs.clear();
    for (const int sequence : sequences) {
      const int first = positions_[sequence];
      group.pages.extend(sequence, first + tokens_each);
      group.runs.push_back({tokens_each, first, group.pages.pages(sequence)});
      for (int token = 0; token < tokens_each; ++token, angles += width) {
        group.rope.angles(first + token, angles);
      }
    }
    device_.write(staging_, group.angles);
  }
  device_.end_of(Operation::kRopeAndStore);
}

void Transformer::run_attention(int layer, int tokens, const PlanBook::Layer& plans) {
  const AttentionSpec& attention = attention_of(spec_.layers[layer]);
  const AttentionWeights& weights = weights_.layers[layer].attention;
  const LayerGroup& group = *layers_[layer].group;
  const Projection inputs[] = {{weights.query.matrix, weights.query.bias, queries_},
                               {weights.key.matrix, weights.key.bias, keys_},
                               {weights.value.matrix, weights.value.bias, values_}};
  device_.project({residual_, tokens, weights.input_norm}, inputs, plans.query_key_value);
  device_.end_of(Operation::kQueryKeyValue);
  const RopePairing pairing =
      attention.style.rotates_halves ? RopePairing::kHalves : RopePairing::kAdjacent;
  device_.attend({.queries = queries_,
                  .keys = keys_,
                  .values = values_,
                  .outputs = attended_,
                  .sequences = group.runs,
                  .heads = attention.dimensions.heads,
                  .query_norm = weights.query_norm,
                  .key_norm = weights.key_norm,
                  .rotation = {group.angles, group.rope.pairs(), pairing},
                  .scale = attention.scale,
                  .window = group.window,
                  .sinks = weights.sinks},
                 *layers_[layer].cache, plans.attention);
  device_.end_of(Operation::kAttention);
  // Without a post-norm, the matmul adds its result straight to the residual stream.
  const bool has_post_norm = spec_.layers[layer].norms.has_post_norms;
  const Projection output[] = {{weights.output.matrix, weights.output.bias,
                                has_post_norm ? branch_ : residual_, !has_post_norm}};
  device_.project({attended_, tokens}, output, plans.attention_output);
  if (has_post_norm) {
    device_.normalize({branch_, tokens, weights.post_norm}, spec_.shape.hidden, {residual_, true});
  }
  device_.end_of(Operation::kAttentionOutput);
}

void Transformer::run_feed_forward(int layer, int first_token, int tokens,
                                   const FeedForwardPlans& plans) {
  const FfnWeights& weights = weights_.layers[layer].ffn;
  const bool has_post_norm = spec_.layers[layer].norms.has_post_norms;
  const Output sums{residual_ + int64_t{first_token} * spec_.shape.hidden, true};
  device_.feed_forward({sums.values, tokens, weights.input_norm}, weights.matrices,
                       has_post_norm ? Output{branch_} : sums, plans);
  if (has_post_norm) {
    device_.normalize({branch_, tokens, weights.post_norm}, spec_.shape.hidden, sums);
  }
  device_.end_of(Operation::kDown);
}

void Transformer::append_logits(int first_token, int tokens) {
  const float* rows = residual_ + int64_t{first_token} * spec_.shape.hidden;
  const Projection head[] = {{weights_.head.matrix, weights_.head.bias, device_logits_}};
  device_.project({rows, tokens, weights_.output_norm}, head, plans_.head(tokens));
  const size_t count = static_cast<size_t>(tokens) * vocabulary();
  logits_.resize(logits_.size() + count);
  device_.read(device_logits_, std::span(logits_).last(count));
  if (const float cap = spec_.logit_cap; cap != 0) {
    for (float& logit : std::span(logits_).last(count)) logit = cap * std::tanh(logit / cap);
  }
  device_.end_of(Operation::kHead);
}

}  // namespace dyno
