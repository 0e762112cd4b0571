#include "compute/engine/layers/ffn_layers.h"

#include <cmath>

namespace dyno {
namespace {

FeedForward load_dense_ffn(WeightLoader& loader, const DenseFfnSpec& dense) {
  return {.gate = loader.linear(TensorRole::kGate),
          .up = loader.linear(TensorRole::kUp),
          .down = loader.linear(TensorRole::kDown),
          .activation = dense.style.activation};
}

FeedForward load_experts(WeightLoader& loader, const ExpertsFfnSpec& experts) {
  using enum TensorRole;
  // A router with its own norm also divides its input by the root of that input's size.
  std::vector<float> router_norm = loader.read(kRouterNorm);
  for (float& weight : router_norm) weight /= std::sqrt(static_cast<float>(router_norm.size()));
  return {.gate = loader.linear(kExpertGate),
          .up = loader.linear(kExpertUp),
          .down = loader.linear(kExpertDown),
          .activation = experts.style.activation,
          .router = loader.linear(kRouter),
          .active_experts = experts.active_experts,
          .router_norm = loader.norm_with(router_norm),
          .shared = {loader.linear(kSharedExpertGate), loader.linear(kSharedExpertUp),
                     loader.linear(kSharedExpertDown), loader.linear(kSharedExpertRouter)}};
}

}  // namespace

FfnLayers::FfnLayers(WeightLoader& loader, ResidualStream& stream)
    : device_(loader.device()), stream_(stream) {
  for (int layer = 0; layer < loader.spec().layer_count(); ++layer) {
    loader.select_layer(layer);
    layers_.push_back(load_layer(loader, loader.spec().layers[layer]));
    if (layers_.back().parallel && unnormalized_ == nullptr) {
      unnormalized_ = stream.allocate(stream.width());
    }
  }
}

FfnLayers::Layer FfnLayers::load_layer(WeightLoader& loader, const LayerSpec& layer) {
  using enum TensorRole;
  const auto* experts = std::get_if<ExpertsFfnSpec>(&layer.ffn);
  Layer loaded{
      .main = {loader.norm(layer.parallel_ffn ? kExpertsNorm : layer.norms.ffn_input),
               experts != nullptr ? load_experts(loader, *experts)
                                  : load_dense_ffn(loader, std::get<DenseFfnSpec>(layer.ffn)),
               loader.norm(kPostExpertsNorm)},
      .post_norm = loader.norm(kPostFfnNorm)};
  if (layer.parallel_ffn) {
    loaded.parallel = {loader.norm(layer.norms.ffn_input),
                       load_dense_ffn(loader, *layer.parallel_ffn), loader.norm(kPostDenseNorm)};
  }
  return loaded;
}

void FfnLayers::run_beside(const Network& network, const Output& output,
                           const FeedForwardPlans& plans) {
  device_.feed_forward(stream_.input(network.input_norm), network.weights, {unnormalized_}, plans);
  device_.normalize({unnormalized_, stream_.tokens(), network.output_norm}, stream_.width(),
                    output);
  device_.end_of(Operation::kDown);
}

void FfnLayers::run(int index, const PlanBook::Layer& plans) {
  const Layer& layer = layers_[index];
  stream_.add(layer.post_norm, [&](const Output& output) {
    if (!layer.parallel) {
      return device_.feed_forward(stream_.input(layer.main.input_norm), layer.main.weights, output,
                                  plans.feed_forward);
    }
    // A layer with two networks has a post-norm, so the first leaves the second's input alone.
    run_beside(*layer.parallel, output, plans.parallel_ffn);
    run_beside(layer.main, {output.values, true}, plans.feed_forward);
  });
  device_.end_of(Operation::kDown);
}

}  // namespace dyno
