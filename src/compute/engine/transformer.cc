#include "compute/engine/transformer.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "model/arch/engine_support.h"

namespace dyno {
namespace {

EmbeddingTable load_token_embedding(WeightLoader& loader) {
  const Tensor& table = loader.table(TensorRole::kEmbedding);
  return {table, loader.update_of(table), loader.spec().embedding_scale};
}

}  // namespace

Transformer::Transformer(const GgufModel& model, Device& device, const TransformerOptions& options)
    : device_(device),
      spec_(read_runnable_spec(model)),
      context_(options.cache.context),
      loader_(std::make_unique<WeightLoader>(model, options.adapter, spec_, options.choose_layout,
                                             device)),
      embedding_(load_token_embedding(*loader_)),
      stream_(device, spec_.shape.hidden,
              std::max(std::min(options.batch_tokens, context_), options.cache.sequences)),
      attention_(*loader_, stream_, options.cache),
      delta_nets_(*loader_, stream_, options.cache.sequences),
      ffns_(*loader_, stream_),
      plans_({model, spec_, options.cache, options.choose_layout}, spec_.layer_count(),
             options.choose_plan),
      positions_(static_cast<size_t>(options.cache.sequences)) {
  if (spec_.layer_embedding > 0) {
    layer_embeddings_ = std::make_unique<LayerEmbeddings>(*loader_, stream_);
  }
  for (int layer = 0; layer < spec_.layer_count(); ++layer) {
    loader_->select_layer(layer);
    const std::vector<float> scale = loader_->read(TensorRole::kLayerScale);
    layer_scales_.push_back(scale.empty() ? 1 : scale[0]);
  }
  loader_->select_layer(kNoLayer);
  output_norm_ = loader_->norm(TensorRole::kOutputNorm);
  head_ = loader_->linear(spec_.head());
  loader_->require_all_used();
  loader_.reset();
  device_logits_ = device_.allocate(int64_t{kLogitTokens} * vocabulary());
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
  if (position == positions_[sequence]) return;
  position = delta_nets_.last_restorable(sequence, position);
  if (!attention_.can_rewind(sequence, position)) position = 0;
  attention_.rewind(sequence, position);
  delta_nets_.rewind(sequence, position);
  positions_[sequence] = position;
}

void Transformer::checkpoint(int sequence) {
  delta_nets_.checkpoint(sequence, position(sequence));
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
    const int count = std::min(stream_.batch_tokens(), static_cast<int>(tokens.size()));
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
  start_pass(tokens, sequences);
  if (tokens_each == 1 && logit_tokens == count) {
    device_.run_decode({stream_.rows(), count, attention_.runs(), delta_nets_.runs()},
                       [&] { run_layers(plans, logit_tokens); });
  } else {
    run_layers(plans, logit_tokens);
  }
  for (int first = 0; first < logit_tokens; first += kLogitTokens) {
    append_logits(first, std::min(kLogitTokens, logit_tokens - first));
  }
  for (const int sequence : sequences) positions_[sequence] += tokens_each;
}

void Transformer::run_layers(const std::vector<PlanBook::Layer>& plans, int logit_tokens) {
  // The plans are for the whole pass, and would not suit the few rows that are left of it.
  const auto plans_of = [&](int layer) {
    return stream_.first_token() == 0 ? plans[layer] : PlanBook::Layer{};
  };
  // Only the logits depend on the layers that keep nothing, and on the last layer's FFN, so other
  // rows skip them, as in llama.cpp.
  const int first_stateless = spec_.first_stateless_layer();
  for (int layer = 0; layer < spec_.layer_count(); ++layer) {
    if (layer == first_stateless) stream_.keep_last(logit_tokens);
    if (stream_.tokens() > 0) run_mixer(layer, plans_of(layer));
    if (layer + 1 == spec_.layer_count()) stream_.keep_last(logit_tokens);
    if (stream_.tokens() > 0) finish_layer(layer, plans_of(layer));
  }
}

void Transformer::start_pass(std::span<const int> tokens, std::span<const int> sequences) {
  stream_.start(static_cast<int>(tokens.size()));
  embedding_.look_up(tokens, device_, stream_.rows());
  if (layer_embeddings_) layer_embeddings_->start_pass(tokens);
  device_.end_of(Operation::kEmbedding);
  starts_.clear();
  for (const int sequence : sequences) starts_.push_back({sequence, positions_[sequence]});
  const auto tokens_each = static_cast<int>(tokens.size() / sequences.size());
  delta_nets_.start_pass(starts_, tokens_each);
  attention_.start_pass(starts_, tokens_each);
}

void Transformer::run_mixer(int layer, const PlanBook::Layer& plans) {
  if (std::holds_alternative<RecurrentSpec>(spec_.layers[layer].mixer)) {
    delta_nets_.run(layer, plans);
  } else {
    attention_.run(layer, plans);
  }
}

void Transformer::finish_layer(int layer, const PlanBook::Layer& plans) {
  ffns_.run(layer, plans);
  if (layer_embeddings_) layer_embeddings_->run(layer);
  if (const float scale = layer_scales_[layer]; scale != 1) {
    device_.add_and_scale({stream_.rows(), nullptr, stream_.tokens(), stream_.width(), scale});
    device_.end_of(Operation::kDown);
  }
}

void Transformer::append_logits(int first_token, int tokens) {
  const float* rows = stream_.rows() + int64_t{first_token} * stream_.width();
  const Projection head[] = {projection_to(device_logits_, head_)};
  device_.project({rows, tokens, output_norm_}, head, plans_.head(tokens));
  const size_t count = static_cast<size_t>(tokens) * vocabulary();
  logits_.resize(logits_.size() + count);
  device_.read_logits(device_logits_, std::span(logits_).last(count), spec_.logit_cap);
  device_.end_of(Operation::kHead);
}

}  // namespace dyno
