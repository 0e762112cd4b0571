#pragma once

#include <map>
#include <span>
#include <vector>

#include "compute/engine/layers/residual_stream.h"
#include "compute/engine/plan_book.h"
#include "compute/engine/weight_loader.h"

namespace dyno {

// A model's gated delta nets, with the recurrent state of each of its sequences. A state cannot be
// wound back, so a sequence returns only to its start or to its checkpoint.
class DeltaNetLayers {
 public:
  DeltaNetLayers(WeightLoader& loader, ResidualStream& stream, int sequences);

  void start_pass(std::span<const SequenceStart> sequences, int tokens_each);
  // Returns the sequences of the pass, or nothing if the model has no delta net.
  std::span<const RecurrentRun> runs() const { return runs_; }
  void run(int index, const PlanBook::Layer& plans);

  // Saves the state of a sequence that is at `position`, in place of its earlier checkpoint.
  void checkpoint(int sequence, int position);
  // Returns the last position, up to this one, that the sequence can return to.
  int last_restorable(int sequence, int position) const;
  // Returns the sequence to such a position.
  void rewind(int sequence, int position);

 private:
  struct Layer {
    DeltaNetShape shape;
    Norm input_norm;
    Linear inputs;
    Linear gates;
    Linear decays;
    Linear strengths;
    DeltaNetWeights weights;
    Linear output;
    int64_t state_offset;  // The layer's state starts here in that of a sequence.
  };

  struct Checkpoint {
    int position = 0;
    std::vector<float> state{};
  };

  void load_layer(WeightLoader& loader, int layer, const RecurrentSpec& recurrent);
  float* state_of(int sequence) const { return states_ + sequence * state_floats_; }

  Device& device_;
  ResidualStream& stream_;
  std::map<int, Layer> layers_;
  int64_t state_floats_ = 0;  // This counts all the layers of one sequence.
  std::vector<Checkpoint> checkpoints_;
  std::vector<RecurrentRun> runs_;  // These point to the start of each sequence's state.
  std::vector<RecurrentRun> layer_runs_;

  // These are in device memory.
  float* states_ = nullptr;
  float* inputs_ = nullptr;
  float* gates_ = nullptr;
  float* decays_ = nullptr;
  float* strengths_ = nullptr;
  float* outputs_ = nullptr;
};

}  // namespace dyno
