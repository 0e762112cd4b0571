#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "compute/engine/layers/residual_stream.h"
#include "compute/engine/page_table.h"
#include "compute/engine/plan_book.h"
#include "compute/engine/rope_table.h"
#include "compute/engine/weight_loader.h"

namespace dyno {

// A model's attention layers, with the KV caches of its sequences.
class AttentionLayers {
 public:
  AttentionLayers(WeightLoader& loader, ResidualStream& stream, const CacheOptions& cache);

  // Gives the new positions their pages in the KV caches, and computes their RoPE angles.
  void start_pass(std::span<const SequenceStart> sequences, int tokens_each);
  // Returns the sequences of the pass, as each group of layers has them.
  std::vector<std::span<const SequenceRun>> runs() const;
  // Only a layer that shares a cache can run once the stream has dropped rows.
  void run(int index, const PlanBook::Layer& plans);

  // Whether a token at `position` would still find all that it attends to.
  bool can_rewind(int sequence, int position) const;
  void rewind(int sequence, int position);

 private:
  // Layers with the same window and the same RoPE share a page table and the angles of a pass.
  struct Group {
    int window;
    RopeSettings rope_settings;
    PageTable pages;
    RopeTable rope;
    float* angles;  // This points into device memory.
    std::vector<SequenceRun> runs{};
  };

  // A matrix or a norm that the layer does not have is left empty.
  struct Layer {
    const AttentionSpec* spec;
    Norm input_norm;
    Linear query;
    Linear key;
    Linear value;
    Linear output;
    Norm query_norm;
    Norm key_norm;
    const float* sinks;
    Norm post_norm;
    Norm value_norm{};
    const Group* group = nullptr;
    Cache* cache = nullptr;
  };

  void load_layer(WeightLoader& loader, int layer, const AttentionSpec& attention);
  void allocate_activations();
  const Group& group_for(const AttentionSpec& attention, std::span<const float> rope_factors,
                         const CacheOptions& cache);
  void project_inputs(const Layer& layer, const DevicePlan* plan);

  Device& device_;
  ResidualStream& stream_;
  std::deque<Group> groups_;
  std::map<int, Layer> layers_;
  std::vector<float> host_angles_;

  // These activations are in device memory.
  float* queries_ = nullptr;
  float* keys_ = nullptr;
  float* values_ = nullptr;
  float* attended_ = nullptr;
};

}  // namespace dyno
