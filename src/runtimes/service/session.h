#pragma once

#include <span>
#include <string>
#include <vector>

#include "compute/ops/operation_timer.h"
#include "protocol/messages.h"

namespace dyno {

// A loaded model with its sequences, on any engine.
class Session {
 public:
  virtual ~Session() = default;

  virtual int vocabulary() const = 0;
  virtual int position(int sequence = 0) const = 0;
  // Forgets everything from `position` on. A recurrent or sliding-window model may forget more.
  virtual void rewind(int position, int sequence = 0) = 0;
  // Saves whatever rewind() needs in order to return to the sequence's present position.
  virtual void checkpoint(int sequence) = 0;
  // Runs `tokens` through the model, and returns a row of logits for each of the last
  // `logit_tokens`. They are valid until the next call.
  virtual std::span<const float> forward(std::span<const int> tokens, int logit_tokens,
                                         int sequence = 0) = 0;
  // Decodes one token for each of these sequences in one batch, and returns the logits of all.
  virtual std::span<const float> step(std::span<const int> tokens,
                                      std::span<const int> sequences) = 0;
  // Starts timing each operation. A null timer stops it.
  virtual void set_timer(OperationTimer* timer) = 0;

  virtual protocol::PlansUsed plans_used() const { return {}; }

  virtual std::vector<int> encode(std::string_view text) = 0;
  virtual std::string decode(int token) = 0;
  virtual bool ends_generation(int token) = 0;
};

}  // namespace dyno
