#pragma once

#include <span>
#include <vector>

#include "compute/engine/page_table.h"
#include "compute/engine/plan_book.h"
#include "compute/engine/rope_table.h"
#include "compute/engine/weights.h"

namespace dyno {

struct TransformerOptions {
  CacheOptions cache{};
  int batch_tokens = kBatchTokens;
  const LoraAdapter* adapter = nullptr;  // Needed only during construction.
  PlanChooser choose_plan{};
};

// A model on a device, with the cache of each of its sequences. The model and the device must
// outlive it.
class Transformer {
 public:
  Transformer(const GgufModel& model, Device& device, const TransformerOptions& options);
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;

  int vocabulary() const { return architecture_.shape.vocabulary; }
  int position(int sequence = 0) const;

  // Forgets everything from `position` on; or all, if a window has dropped what that needs.
  void rewind(int position, int sequence = 0);

  // Appends the tokens and returns the logits of the last `logit_tokens` of them, a row each.
  // They are valid until the next call.
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens = 1,
                                 int sequence = 0);

  // Appends one token to each of these sequences in one pass, and returns the logits of all.
  std::span<const float> step(std::span<const int> tokens, std::span<const int> sequences);

 private:
  // What the layers with one window share.
  struct LayerKind {
    int window;
    PageTable pages;
    RopeTable rope;
    float* angles;  // On the device.
    std::vector<SequenceRun> runs{};
  };

  const LayerKind& kind_of(int layer) const;
  void require_room(std::span<const int> tokens, int sequence) const;
  // The tokens are shared equally among the sequences.
  void run_pass(std::span<const int> tokens, std::span<const int> sequences, int needed_tokens);
  void embed(std::span<const int> tokens);
  void place(std::span<const int> sequences, int tokens_each);
  void run_attention(int layer, int tokens, const PlanBook::Layer& plans);
  void run_feed_forward(int layer, int first_token, int tokens, const FeedForwardPlans& plans);
  void append_logits(int first_token, int tokens);

  Device& device_;
  Architecture architecture_;
  int context_;
  int batch_tokens_;
  Weights weights_;
  PlanBook plans_;
  std::vector<LayerKind> kinds_;
  std::vector<Cache*> caches_;
  std::vector<int> positions_;  // Of each sequence.

  // On the device.
  float* residual_;
  float* branch_;
  float* queries_;
  float* keys_;
  float* values_;
  float* attended_;
  float* device_logits_;

  std::vector<uint8_t> stored_row_;
  std::vector<float> staging_;
  std::vector<float> logits_;
};

}  // namespace dyno
