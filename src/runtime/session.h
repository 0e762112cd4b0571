#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/operation_timer.h"

namespace dyno {

// A loaded model with one sequence, on any engine.
class Session {
 public:
  virtual ~Session() = default;

  virtual int vocabulary() const = 0;
  virtual int position() const = 0;
  // Forgets everything from `position` on. A model that cannot may forget more.
  virtual void rewind(int position) = 0;
  // The logits of the last `logit_tokens` tokens, a row each, valid until the next call.
  virtual std::span<const float> forward(std::span<const int> tokens, int logit_tokens) = 0;
  // Null ends the timing.
  virtual void set_timer(OperationTimer* timer) = 0;

  virtual std::vector<int> encode(std::string_view text) = 0;
  virtual std::string decode(int token) = 0;
  virtual bool ends_generation(int token) = 0;
};

}  // namespace dyno
