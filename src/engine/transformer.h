#pragma once

#include <span>
#include <vector>

#include "engine/rope_table.h"
#include "engine/weights.h"

namespace dyno {

struct TransformerOptions {
  int context = 0;  // The most positions that the cache will hold.
  TensorType cache_type = TensorType::kF16;
  int batch_tokens = 512;
  const LoraAdapter* adapter = nullptr;  // Needed only during construction.
};

// One sequence of a model on a device. The model and the device must outlive it.
class Transformer {
 public:
  Transformer(const GgufModel& model, Device& device, const TransformerOptions& options);

  int vocabulary() const { return architecture_.shape.vocabulary; }
  int position() const { return position_; }

  // Forgets everything from `position` on.
  void rewind(int position);

  // Appends the tokens and returns the logits of the last `logit_tokens` of them, a row each.
  // They are valid until the next call.
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens = 1);

 private:
  void embed(std::span<const int> tokens);
  void run_layers(int tokens, int needed_tokens);
  void append_logits(int first_token, int tokens);

  Device& device_;
  Architecture architecture_;
  int context_;
  int batch_tokens_;
  Weights weights_;
  RopeTable rope_;
  std::vector<Cache*> caches_;
  int position_ = 0;

  // On the device.
  float* residual_;
  float* queries_;
  float* keys_;
  float* values_;
  float* attended_;
  float* angles_;
  float* device_logits_;

  std::vector<uint8_t> stored_row_;
  std::vector<float> staging_;
  std::vector<float> logits_;
};

}  // namespace dyno
