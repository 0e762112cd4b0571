#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/engine/layers/attention_layers.h"
#include "compute/engine/layers/delta_net_layers.h"
#include "compute/engine/layers/embedding_table.h"
#include "compute/engine/layers/ffn_layers.h"
#include "compute/engine/layers/layer_embeddings.h"
#include "compute/engine/layers/residual_stream.h"
#include "compute/engine/plan_book.h"
#include "compute/engine/weight_loader.h"

namespace dyno {

struct TransformerOptions {
  CacheOptions cache{};
  int batch_tokens = kBatchTokens;
  const LoraAdapter* adapter = nullptr;  // The adapter is needed only during construction.
  PlanChooser choose_plan{};
  LayoutChooser choose_layout{};  // It is called only during construction.
};

// Runs the forward pass of a model on a device, and keeps the KV cache and the recurrent state of
// each of its sequences. The model and the device must outlive it.
class Transformer {
 public:
  Transformer(const GgufModel& model, Device& device, const TransformerOptions& options);
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;

  int vocabulary() const { return spec_.shape.vocabulary; }
  int position(int sequence = 0) const;

  // Forgets everything from `position` on. If a sliding window has already dropped positions that
  // the next token would attend to, it forgets the whole sequence. A model with recurrent layers
  // goes back further: to its checkpoint, or to the start if that lies after `position`.
  void rewind(int position, int sequence = 0);
  // Saves the sequence's recurrent state, if it has one, so that rewind() can return to this point.
  void checkpoint(int sequence = 0);

  // Appends the tokens and returns the logits of the last `logit_tokens` of them, a row each.
  // They are valid until the next call.
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens = 1,
                                 int sequence = 0);

  // Appends one token to each of these sequences in one pass, and returns the logits of all.
  std::span<const float> step(std::span<const int> tokens, std::span<const int> sequences);

 private:
  void require_room(std::span<const int> tokens, int sequence) const;
  // The tokens are divided equally among the sequences, and the last `logit_tokens` get logits.
  void run_pass(std::span<const int> tokens, std::span<const int> sequences, int logit_tokens);
  void start_pass(std::span<const int> tokens, std::span<const int> sequences);
  void run_layers(const std::vector<PlanBook::Layer>& plans, int logit_tokens);
  void run_mixer(int layer, const PlanBook::Layer& plans);
  // Runs all of a layer that follows its mixer.
  void finish_layer(int layer, const PlanBook::Layer& plans);
  void append_logits(int first_token, int tokens);

  Device& device_;
  ModelSpec spec_;
  int context_;
  std::unique_ptr<WeightLoader> loader_;  // This exists only during construction.
  EmbeddingTable embedding_;
  ResidualStream stream_;
  AttentionLayers attention_;
  DeltaNetLayers delta_nets_;
  FfnLayers ffns_;
  std::unique_ptr<LayerEmbeddings> layer_embeddings_;  // Most models have none.
  std::vector<float> layer_scales_;
  Norm output_norm_;
  Linear head_;
  PlanBook plans_;
  std::vector<int> positions_;  // This holds the length of each sequence.
  std::vector<SequenceStart> starts_;
  float* device_logits_ = nullptr;
  std::vector<float> logits_;
};

}  // namespace dyno
