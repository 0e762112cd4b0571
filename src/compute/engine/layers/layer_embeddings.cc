#include "compute/engine/layers/layer_embeddings.h"

#include <cmath>

namespace dyno {
namespace {

const Tensor& layer_embedding_table(WeightLoader& loader) {
  loader.select_layer(kNoLayer);
  const Tensor& table = loader.table(TensorRole::kLayerEmbedding);
  loader.require_no_update(table);
  return table;
}

}  // namespace

LayerEmbeddings::LayerEmbeddings(WeightLoader& loader, ResidualStream& stream)
    : device_(loader.device()),
      stream_(stream),
      size_(loader.spec().layer_embedding),
      table_(layer_embedding_table(loader), {}, std::sqrt(static_cast<float>(size_))),
      projection_(loader.linear(TensorRole::kLayerEmbeddingProjection)),
      projection_norm_(loader.norm(TensorRole::kLayerEmbeddingNorm)) {
  // The projection is to be divided by the root of the stream's width. Before a norm, that only
  // changes how much epsilon counts.
  projection_norm_.epsilon *= static_cast<float>(stream.width());
  for (int layer = 0; layer < loader.spec().layer_count(); ++layer) {
    loader.select_layer(layer);
    layers_.push_back({loader.linear(TensorRole::kLayerEmbeddingGate),
                       loader.linear(TensorRole::kLayerEmbeddingOutput),
                       loader.norm(TensorRole::kPostLayerEmbeddingNorm)});
  }
  vectors_ = stream.allocate(std::ssize(layers_) * size_);
  projected_ = stream.allocate(std::ssize(layers_) * size_);
  gates_ = stream.allocate(size_);
}

// A vector is the sum of a row of the table and a projection of the ordinary embedding, over
// root 2.
void LayerEmbeddings::start_pass(std::span<const int> tokens) {
  const auto count = static_cast<int>(tokens.size() * layers_.size());
  table_.look_up(tokens, device_, vectors_);
  const Projection all_layers[] = {projection_to(projected_, projection_)};
  device_.project(stream_.input(), all_layers, nullptr);
  device_.normalize({projected_, count, projection_norm_}, size_, {projected_});
  device_.add_and_scale({vectors_, projected_, count, size_, std::sqrt(0.5F)});
}

void LayerEmbeddings::run(int layer) {
  const Layer& weights = layers_[layer];
  const Projection gate[] = {projection_to(gates_, weights.gate)};
  device_.project(stream_.input(), gate, nullptr);
  const TokenRows<const float> vectors{vectors_, std::ssize(layers_) * size_};
  device_.gate({.gates = {gates_, size_},
                .ups = vectors.from(stream_.first_token(), int64_t{layer} * size_),
                .tokens = stream_.tokens(),
                .size = size_,
                .activation = GateActivation::kGeluTanh});
  stream_.add_projection(gates_, weights.output, weights.post_norm, nullptr);
  device_.end_of(Operation::kEmbedding);
}

}  // namespace dyno
