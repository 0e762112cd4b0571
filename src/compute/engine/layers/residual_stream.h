#pragma once

#include "compute/engine/device.h"

namespace dyno {

// A sequence's place in a forward pass, to which every sequence adds the same number of tokens.
struct SequenceStart {
  int sequence;
  int position;
};

inline Projection projection_to(float* output, const Linear& linear, bool accumulate = false) {
  return {linear.matrix, linear.bias, output, accumulate, linear.scales};
}

// The activations that every layer reads and adds to, with a row for each token of a pass. Late in
// a pass, only the rows that lead to logits are still active.
class ResidualStream {
 public:
  ResidualStream(Device& device, int width, int batch_tokens)
      : device_(device), width_(width), batch_tokens_(batch_tokens), rows_(allocate(width)) {}

  int width() const { return width_; }
  int batch_tokens() const { return batch_tokens_; }
  // Returns device memory for a batch of rows of this width.
  float* allocate(int64_t width) const { return device_.allocate(batch_tokens_ * width); }

  void start(int tokens) {
    first_token_ = 0;
    tokens_ = tokens;
  }
  void keep_last(int tokens) {
    first_token_ += tokens_ - tokens;
    tokens_ = tokens;
  }

  // These four describe the active rows.
  int first_token() const { return first_token_; }
  int tokens() const { return tokens_; }
  float* rows() const { return rows_ + int64_t{first_token_} * width_; }
  Input input(const Norm& norm = {}) const { return {rows(), tokens_, norm}; }

  // Adds what compute(Output) gives to the active rows, after `post_norm`. Without that norm, the
  // last matmul adds its result straight to the stream.
  template <class Compute>
  void add(const Norm& post_norm, const Compute& compute) {
    if (post_norm.weights == nullptr) return compute(Output{rows(), true});
    compute(Output{branch_});
    device_.normalize({branch_, tokens_, post_norm}, width_, {rows(), true});
  }

  void add_projection(const float* inputs, const Linear& linear, const Norm& post_norm,
                      const DevicePlan* plan) {
    add(post_norm, [&](const Output& output) {
      const Projection only[] = {projection_to(output.values, linear, output.accumulate)};
      device_.project({inputs, tokens_}, only, plan);
    });
  }

 private:
  Device& device_;
  int width_;
  int batch_tokens_;
  float* rows_;
  float* branch_ = allocate(width_);  // A layer's output waits here for its post-norm.
  int first_token_ = 0;
  int tokens_ = 0;
};

}  // namespace dyno
