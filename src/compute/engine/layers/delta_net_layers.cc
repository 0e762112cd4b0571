#include "compute/engine/layers/delta_net_layers.h"

#include <algorithm>

namespace dyno {

DeltaNetLayers::DeltaNetLayers(WeightLoader& loader, ResidualStream& stream, int sequences)
    : device_(loader.device()), stream_(stream), checkpoints_(static_cast<size_t>(sequences)) {
  for (int layer = 0; layer < loader.spec().layer_count(); ++layer) {
    if (const auto* recurrent = std::get_if<RecurrentSpec>(&loader.spec().layers[layer].mixer)) {
      load_layer(loader, layer, *recurrent);
    }
  }
  if (layers_.empty()) return;
  // All layers use the same buffers, so each is sized for the layer that needs the most.
  const auto for_widest = [&](Linear Layer::*linear) {
    int widest = 0;
    for (const auto& [index, layer] : layers_) {
      widest = std::max(widest, (layer.*linear).matrix->rows);
    }
    return stream.allocate(widest);
  };
  inputs_ = for_widest(&Layer::inputs);
  gates_ = for_widest(&Layer::gates);
  decays_ = for_widest(&Layer::decays);
  strengths_ = for_widest(&Layer::strengths);
  outputs_ = for_widest(&Layer::gates);
  states_ = device_.allocate(sequences * state_floats_);
}

void DeltaNetLayers::load_layer(WeightLoader& loader, int layer, const RecurrentSpec& recurrent) {
  using enum TensorRole;
  loader.select_layer(layer);
  const DeltaNetShape shape{.key_heads = recurrent.groups,
                            .value_heads = recurrent.heads,
                            .key_size = recurrent.state_size,
                            .value_size = recurrent.state_size,
                            .taps = recurrent.history_tokens + 1};
  layers_.emplace(
      layer,
      Layer{.shape = shape,
            .input_norm = loader.norm(kAttentionNorm),
            .inputs = loader.linear(kFusedQkv),
            .gates = loader.linear(kRecurrentGate),
            .decays = loader.linear(kDecay),
            .strengths = loader.linear(kStrength),
            .weights = {.convolution = loader.upload(by_tap(loader.read(kConvolution), shape.taps)),
                        .decay_biases = loader.floats(kDecayBias),
                        .decay_rates = loader.floats(kDecayRate),
                        .output_norm = loader.norm(kRecurrentNorm),
                        .length_epsilon = loader.spec().norm_epsilon},
            .output = loader.linear(kRecurrentOutput),
            .state_offset = state_floats_});
  state_floats_ += shape.state_floats();
}

void DeltaNetLayers::start_pass(std::span<const SequenceStart> sequences, int tokens_each) {
  if (layers_.empty()) return;
  runs_.clear();
  for (const auto [sequence, position] : sequences) {
    runs_.push_back({tokens_each, state_of(sequence), position == 0});
  }
}

void DeltaNetLayers::run(int index, const PlanBook::Layer& plans) {
  const Layer& layer = layers_.at(index);
  const DeltaNetShape& shape = layer.shape;
  const Projection projections[] = {
      projection_to(inputs_, layer.inputs), projection_to(gates_, layer.gates),
      projection_to(decays_, layer.decays), projection_to(strengths_, layer.strengths)};
  device_.project(stream_.input(layer.input_norm), projections, plans.query_key_value);
  device_.end_of(Operation::kQueryKeyValue);
  layer_runs_ = runs_;
  for (RecurrentRun& run : layer_runs_) run.state += layer.state_offset;
  device_.delta_net({.shape = shape,
                     .weights = layer.weights,
                     .inputs = {inputs_, shape.channels()},
                     .decay_inputs = {decays_, shape.decay_width()},
                     .strength_inputs = {strengths_, shape.value_heads},
                     .gates = {gates_, shape.value_width()},
                     .outputs = {outputs_, shape.value_width()},
                     .sequences = layer_runs_},
                    plans.attention);
  device_.end_of(Operation::kRecurrence);
  stream_.add_projection(outputs_, layer.output, {}, plans.attention_output);
  device_.end_of(Operation::kAttentionOutput);
}

void DeltaNetLayers::checkpoint(int sequence, int position) {
  Checkpoint& saved = checkpoints_[sequence];
  if (layers_.empty() || position == saved.position) return;
  saved.state.resize(static_cast<size_t>(state_floats_));
  device_.read(state_of(sequence), saved.state);
  saved.position = position;
}

int DeltaNetLayers::last_restorable(int sequence, int position) const {
  if (layers_.empty()) return position;
  const int saved = checkpoints_[sequence].position;
  return saved <= position ? saved : 0;
}

void DeltaNetLayers::rewind(int sequence, int position) {
  Checkpoint& saved = checkpoints_[sequence];
  // The first pass of a sequence ignores its state, so nothing needs to be cleared.
  if (position == 0) saved.position = 0;
  if (saved.position > 0) device_.write(saved.state, state_of(sequence));
}

}  // namespace dyno
