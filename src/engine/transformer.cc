#include "engine/transformer.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "model/quantize.h"

namespace dyno {
namespace {

// A row of logits can be a megabyte, so a batch's rows are made this many at a time.
constexpr int kLogitTokens = 32;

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
      context_(options.context),
      batch_tokens_(std::min(options.batch_tokens, options.context)),
      weights_(upload_weights(model, options.adapter, architecture_, device)),
      rope_(read_rope_settings(model.metadata(), architecture_.shape, weights_.rope_factors)) {
  const ModelShape& shape = architecture_.shape;
  const auto for_batch = [&](int width) { return device.allocate(int64_t{batch_tokens_} * width); };
  residual_ = for_batch(shape.hidden);
  queries_ = for_batch(shape.heads * shape.head_size);
  keys_ = for_batch(shape.kv_heads * shape.head_size);
  values_ = for_batch(shape.kv_heads * shape.head_size);
  attended_ = for_batch(shape.heads * shape.head_size);
  angles_ = for_batch(2 * rope_.pairs());
  device_logits_ = device.allocate(int64_t{kLogitTokens} * shape.vocabulary);
  for (int layer = 0; layer < shape.layers; ++layer) {
    caches_.push_back(
        device.create_cache({shape.kv_heads, shape.head_size, context_, options.cache_type}));
  }
  stored_row_.resize(static_cast<size_t>(stored_bytes(weights_.embedding->type, shape.hidden)));
}

void Transformer::rewind(int position) {
  if (position < 0 || position > position_) {
    throw Error("cannot rewind to position {} from {}", position, position_);
  }
  position_ = position;
}

std::span<const float> Transformer::forward(std::span<const int> tokens, int logit_tokens) {
  if (std::ssize(tokens) > context_ - position_) {
    throw Error("{} more tokens do not fit a context of {} that holds {}", tokens.size(), context_,
                position_);
  }
  logits_.clear();
  while (!tokens.empty()) {
    const int count = std::min(batch_tokens_, static_cast<int>(tokens.size()));
    embed(tokens.first(static_cast<size_t>(count)));
    tokens = tokens.subspan(static_cast<size_t>(count));
    const int needed = std::clamp(logit_tokens - static_cast<int>(tokens.size()), 0, count);
    run_layers(count, needed);
    for (int first = count - needed; first < count; first += kLogitTokens) {
      append_logits(first, std::min(kLogitTokens, count - first));
    }
    position_ += count;
  }
  return logits_;
}

void Transformer::embed(std::span<const int> tokens) {
  const Tensor& table = *weights_.embedding;
  const auto hidden = static_cast<size_t>(architecture_.shape.hidden);
  staging_.resize(tokens.size() * hidden);
  for (size_t index = 0; index < tokens.size(); ++index) {
    if (tokens[index] < 0 || tokens[index] >= vocabulary()) {
      throw Error("token {} is outside the model's {} embeddings", tokens[index], vocabulary());
    }
    table.file->copy(table.offset + tokens[index] * std::ssize(stored_row_), stored_row_);
    const std::span<float> row = std::span(staging_).subspan(index * hidden, hidden);
    dequantize(table.type, stored_row_.data(), row);
    if (weights_.embedding_update) {
      add_embedding_update(*weights_.embedding_update, tokens[index], row);
    }
  }
  device_.write(staging_, residual_);
  device_.end_of(Operation::kEmbedding);

  const size_t width = 2 * static_cast<size_t>(rope_.pairs());
  staging_.resize(tokens.size() * width);
  for (size_t index = 0; index < tokens.size(); ++index) {
    rope_.angles(position_ + static_cast<int>(index), staging_.data() + index * width);
  }
  device_.write(staging_, angles_);
  device_.end_of(Operation::kRopeAndStore);
}

void Transformer::run_layers(int tokens, int needed_tokens) {
  const ModelShape& shape = architecture_.shape;
  for (int index = 0; index < shape.layers; ++index) {
    const LayerWeights& layer = weights_.layers[index];
    const Projection inputs[] = {{layer.query.matrix, layer.query.bias, queries_},
                                 {layer.key.matrix, layer.key.bias, keys_},
                                 {layer.value.matrix, layer.value.bias, values_}};
    device_.project({residual_, tokens, layer.attention_norm}, inputs);
    device_.end_of(Operation::kQueryKeyValue);
    device_.attend({.queries = queries_,
                    .keys = keys_,
                    .values = values_,
                    .outputs = attended_,
                    .tokens = tokens,
                    .heads = shape.heads,
                    .first_position = position_,
                    .query_norm = layer.query_norm,
                    .key_norm = layer.key_norm,
                    .rotation = {angles_, rope_.pairs(), architecture_.pairing},
                    .scale = architecture_.attention_scale},
                   *caches_[index]);
    device_.end_of(Operation::kAttention);
    const Projection output[] = {{layer.output.matrix, layer.output.bias, residual_, true}};
    device_.project({attended_, tokens}, output);
    device_.end_of(Operation::kAttentionOutput);

    // Only logits depend on the last layer's feed-forward; llama.cpp leaves out the same rows.
    const int kept = index + 1 < shape.layers ? tokens : needed_tokens;
    float* rows = residual_ + int64_t{tokens - kept} * shape.hidden;
    if (kept > 0) {
      device_.feed_forward({rows, kept, layer.feed_forward_norm}, layer.feed_forward, rows);
      device_.end_of(Operation::kDown);
    }
  }
}

void Transformer::append_logits(int first_token, int tokens) {
  const float* rows = residual_ + int64_t{first_token} * architecture_.shape.hidden;
  const Projection head[] = {{weights_.head.matrix, weights_.head.bias, device_logits_}};
  device_.project({rows, tokens, weights_.output_norm}, head);
  const size_t count = static_cast<size_t>(tokens) * vocabulary();
  logits_.resize(logits_.size() + count);
  device_.read(device_logits_, std::span(logits_).last(count));
  device_.end_of(Operation::kHead);
}

}  // namespace dyno
