#include "compute/engine/transformer.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.h"
#include "model/quant/quantize.h"

namespace dyno {
namespace {

void add_embedding_update(const LowRankUpdate& update, int64_t token, std::span<float> row) {
  const float* factors = &update.down[token * update.rank];
  const float* up = update.up.data();
  for (float& value : row) {
    value += update.scale * std::inner_product(factors, factors + update.rank, up, 0.0F);
    up += update.rank;
  }
}

}  // namespace

Transformer::Transformer(const GgufModel& model, Device& device, const TransformerOptions& options)
    : device_(device),
      architecture_(read_architecture(model)),
      context_(options.cache.context),
      batch_tokens_(std::max(std::min(options.batch_tokens, context_), options.cache.sequences)),
      weights_(upload_weights(model, options.adapter, architecture_, device)),
      plans_({model, architecture_, options.cache}, architecture_.shape.layers,
             options.choose_plan),
      positions_(static_cast<size_t>(options.cache.sequences)) {
  const ModelShape& shape = architecture_.shape;
  const auto for_batch = [&](int width) { return device.allocate(int64_t{batch_tokens_} * width); };
  residual_ = for_batch(shape.hidden);
  branch_ = architecture_.normalizes_branches ? for_batch(shape.hidden) : nullptr;
  queries_ = for_batch(shape.heads * shape.head_size);
  keys_ = for_batch(shape.kv_heads * shape.head_size);
  values_ = for_batch(shape.kv_heads * shape.head_size);
  attended_ = for_batch(shape.heads * shape.head_size);
  device_logits_ = device.allocate(int64_t{kLogitTokens} * shape.vocabulary);
  for (const int window : std::set(architecture_.windows.begin(), architecture_.windows.end())) {
    RopeSettings rope = read_rope_settings(model.metadata(), shape, weights_.rope_factors);
    if (window > 0 && architecture_.window_rope_base > 0) {
      rope = {.dimensions = rope.dimensions, .base = architecture_.window_rope_base};
    }
    kinds_.push_back({window, PageTable(options.cache.sequences, context_, window, batch_tokens_),
                      RopeTable(rope), for_batch(rope.dimensions)});
  }
  for (int layer = 0; layer < shape.layers; ++layer) {
    caches_.push_back(
        device.create_cache({shape.kv_heads, shape.head_size,
                             kind_of(layer).pages.cache_positions(), options.cache.type}));
  }
  stored_row_.resize(static_cast<size_t>(stored_bytes(weights_.embedding->type, shape.hidden)));
}

const Transformer::LayerKind& Transformer::kind_of(int layer) const {
  return *std::find_if(kinds_.begin(), kinds_.end(), [&](const LayerKind& kind) {
    return kind.window == architecture_.windows[layer];
  });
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
  for (const LayerKind& kind : kinds_) {
    if (!kind.pages.can_rewind(sequence, position)) position = 0;
  }
  for (LayerKind& kind : kinds_) kind.pages.truncate(sequence, position);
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
  // Or, with no logits to wait for, the work would fall into the time of whatever comes next.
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
                           int needed_tokens) {
  const int count = static_cast<int>(tokens.size());
  const int tokens_each = count / static_cast<int>(sequences.size());
  const std::vector<PlanBook::Layer>& plans =
      plans_.layers(tokens_each == 1 ? Phase::kDecode : Phase::kPrefill, count);
  embed(tokens);
  place(sequences, tokens_each);
  const int last = architecture_.shape.layers - 1;
  for (int layer = 0; layer <= last; ++layer) {
    run_attention(layer, count, plans[layer]);
    // Only logits depend on the last layer's feed-forward; llama.cpp leaves out the same rows.
    const int kept = layer < last ? count : needed_tokens;
    if (kept > 0) {
      run_feed_forward(layer, count - kept, kept,
                       kept == count ? plans[layer].feed_forward : FeedForwardPlans{});
    }
  }
  for (int first = count - needed_tokens; first < count; first += kLogitTokens) {
    append_logits(first, std::min(kLogitTokens, count - first));
  }
  for (const int sequence : sequences) positions_[sequence] += tokens_each;
}

void Transformer::embed(std::span<const int> tokens) {
  const Tensor& table = *weights_.embedding;
  const auto hidden = static_cast<size_t>(architecture_.shape.hidden);
  staging_.resize(tokens.size() * hidden);
  for (size_t index = 0; index < tokens.size(); ++index) {
    table.file->copy(table.offset + tokens[index] * std::ssize(stored_row_), stored_row_);
    const std::span<float> row = std::span(staging_).subspan(index * hidden, hidden);
    dequantize(table.type, stored_row_.data(), row);
    if (weights_.embedding_update) {
      add_embedding_update(*weights_.embedding_update, tokens[index], row);
    }
    for (float& value : row) value *= architecture_.embedding_scale;
  }
  device_.write(staging_, residual_);
  device_.end_of(Operation::kEmbedding);
}

void Transformer::place(std::span<const int> sequences, int tokens_each) {
  for (LayerKind& kind : kinds_) {
    const size_t width = 2 * static_cast<size_t>(kind.rope.pairs());
    staging_.resize(sequences.size() * tokens_each * width);
    float* angles = staging_.data();
    kind.runs.clear();
    for (const int sequence : sequences) {
      const int first = positions_[sequence];
      kind.pages.extend(sequence, first + tokens_each);
      kind.runs.push_back({tokens_each, first, kind.pages.pages(sequence)});
      for (int token = 0; token < tokens_each; ++token, angles += width) {
        kind.rope.angles(first + token, angles);
      }
    }
    device_.write(staging_, kind.angles);
  }
  device_.end_of(Operation::kRopeAndStore);
}

void Transformer::run_attention(int layer, int tokens, const PlanBook::Layer& plans) {
  const LayerWeights& weights = weights_.layers[layer];
  const LayerKind& kind = kind_of(layer);
  const Projection inputs[] = {{weights.query.matrix, weights.query.bias, queries_},
                               {weights.key.matrix, weights.key.bias, keys_},
                               {weights.value.matrix, weights.value.bias, values_}};
  device_.project({residual_, tokens, weights.attention_norm}, inputs, plans.query_key_value);
  device_.end_of(Operation::kQueryKeyValue);
  device_.attend({.queries = queries_,
                  .keys = keys_,
                  .values = values_,
                  .outputs = attended_,
                  .sequences = kind.runs,
                  .heads = architecture_.shape.heads,
                  .query_norm = weights.query_norm,
                  .key_norm = weights.key_norm,
                  .rotation = {kind.angles, kind.rope.pairs(), architecture_.pairing},
                  .scale = architecture_.attention_scale,
                  .window = kind.window,
                  .sinks = weights.sinks},
                 *caches_[layer], plans.attention);
  device_.end_of(Operation::kAttention);
  const Projection output[] = {{weights.output.matrix, weights.output.bias,
                                branch_ == nullptr ? residual_ : branch_, branch_ == nullptr}};
  device_.project({attended_, tokens}, output, plans.attention_output);
  if (branch_ != nullptr) {
    device_.normalize({branch_, tokens, weights.attention_branch_norm}, architecture_.shape.hidden,
                      {residual_, true});
  }
  device_.end_of(Operation::kAttentionOutput);
}

void Transformer::run_feed_forward(int layer, int first_token, int tokens,
                                   const FeedForwardPlans& plans) {
  const LayerWeights& weights = weights_.layers[layer];
  const Output sums{residual_ + int64_t{first_token} * architecture_.shape.hidden, true};
  device_.feed_forward({sums.values, tokens, weights.feed_forward_norm}, weights.feed_forward,
                       branch_ == nullptr ? sums : Output{branch_}, plans);
  if (branch_ != nullptr) {
    device_.normalize({branch_, tokens, weights.feed_forward_branch_norm},
                      architecture_.shape.hidden, sums);
  }
  device_.end_of(Operation::kDown);
}

void Transformer::append_logits(int first_token, int tokens) {
  const float* rows = residual_ + int64_t{first_token} * architecture_.shape.hidden;
  const Projection head[] = {{weights_.head.matrix, weights_.head.bias, device_logits_}};
  device_.project({rows, tokens, weights_.output_norm}, head, plans_.head(tokens));
  const size_t count = static_cast<size_t>(tokens) * vocabulary();
  logits_.resize(logits_.size() + count);
  device_.read(device_logits_, std::span(logits_).last(count));
  if (const float cap = architecture_.logit_cap; cap != 0) {
    for (float& logit : std::span(logits_).last(count)) logit = cap * std::tanh(logit / cap);
  }
  device_.end_of(Operation::kHead);
}

}  // namespace dyno
