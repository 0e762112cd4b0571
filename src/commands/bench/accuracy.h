#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/messages.h"

// Measures whether an engine's answers are right, and whether they agree with another engine's.
namespace dyno {

// Gives a fixed set of sums. Each is a few-shot prompt, so that no chat template is needed.
std::vector<std::string> arithmetic_prompts();
inline constexpr int kArithmeticAnswerTokens = 6;

struct ArithmeticSheet {
  explicit ArithmeticSheet(const std::vector<std::string>& replies);

  double percent_right() const;
  double percent_same_as(const ArithmeticSheet& other) const;
  // Even a tiny model answers a sum with a number, although it may be the wrong one.
  bool is_garbage() const;

  std::vector<std::optional<int64_t>> answers;
  std::string odd_reply;  // This is the first reply that is not a number.
};

double perplexity(const protocol::Scored& scored);

// Gives the mean KL divergence from `reference`, in nats. Each of the reference's watched (top-k)
// tokens is an outcome, and all other tokens together are one more. It gives nothing if the two
// engines did not score the same tokens.
std::optional<double> divergence(const protocol::Scored& reference, const protocol::Scored& other);

}  // namespace dyno
