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
  const LoraAdapter* adapter = nullptr;  // The adapter is needed only during construction.
  PlanChooser choose_plan{};
  LayoutChooser choose_layout{};  // It is called only during construction.
};

// Runs the forward pass of a model on a device, and keeps the KV cache of each of its sequences.
// The model and the device must outlive it.
class Transformer {
 public:
  Transformer(const GgufModel& model, Device& device, const TransformerOptions& options);
  Transformer(const Transformer&) = delete;
  Transformer& operator=(const Transformer&) = delete;

  int vocabulary() const { return spec_.shape.vocabulary; }
  int position(int sequence = 0) const;

  // Forgets everything from `position` on. If a sliding window has already dropped positions that
  // the next token would attend to, it forgets the whole sequence.
  void rewind(int position, int sequence = 0);

  // Appends the tokens and returns the logits of the last `logit_tokens` of them, a row each.
  // They are valid until the next call.
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens = 1,
                                 int sequence = 0);

  // Appends one token to each of these sequences in one pass, and returns the logits of all.
  std::span<const float> step(std::span<const int> tokens, std::span<const int> sequences);

 private:
  // Layers with the same window and the same RoPE share a page table and the angles of a pass.
  struct LayerGroup {
    int window;
    RopeSettings rope_settings;
    PageTable pages;
    RopeTable rope;
    float* angles;  // This points into device memory.
    std::vector<SequenceRun> runs{};
  };

  struct LayerState {
    const LayerGroup* group;
    Cache* cache;
  };

  float* allocate_for_batch(int64_t width) { return device_.allocate(batch_tokens_ * width); }
  void allocate_activations();
  void create_groups(int sequences);
  const LayerGroup* find_group(const AttentionSpec& attention) const;

  void require_room(std::span<const int> tokens, int sequence) const;
  // The tokens are divided equally among the sequences, and the last `logit_tokens` get logits.
  void run_pass(std::span<const int> tokens, std::span<const int> sequences, int logit_tokens);
  void embed(std::span<const int> tokens);
  // Gives the new positions their pages in the KV cache, and computes their RoPE angles.
  void prepare_positions(std::span<const int> sequences, int tokens_each);
  void run_attention(int layer, int tokens, const PlanBook::Layer& plans);
  void run_feed_forward(int layer, int first_token, int tokens, const FeedForwardPlans& plans);
  void append_logits(int first_token, int tokens);

  Device& device_;
  ModelSpec spec_;
  int context_;
  int batch_tokens_;
  Weights weights_;
  PlanBook plans_;
  std::vector<LayerGroup> groups_;
  std::vector<LayerState> layers_;
  std::vector<int> positions_;  // This holds the length of each sequence.

  // These activations are in device memory.
  float* residual_ = nullptr;
  float* branch_ = nullptr;  // The output of attention or the FFN waits here for its post-norm.
  float* queries_ = nullptr;
  float* keys_ = nullptr;
  float* values_ = nullptr;
  float* attended_ = nullptr;
  float* device_logits_ = nullptr;

  std::vector<uint8_t> stored_row_;
  std::vector<float> staging_;
  std::vector<float> logits_;
};

}  // namespace dyno
