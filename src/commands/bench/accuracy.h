#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/messages.h"

// Whether an engine's answers are right, and the same as another's.
namespace dyno {

// Always the same sums, each after a few worked ones, so that no chat template is needed.
std::vector<std::string> arithmetic_prompts();
inline constexpr int kArithmeticAnswerTokens = 6;

struct ArithmeticSheet {
  explicit ArithmeticSheet(const std::vector<std::string>& replies);

  double percent_right() const;
  double percent_same_as(const ArithmeticSheet& other) const;
  // Even a tiny model answers a sum with a number, if a wrong one.
  bool is_garbage() const;

  std::vector<std::optional<int64_t>> answers;
  std::string odd_reply;  // The first that is no number.
};

double perplexity(const protocol::Scored& scored);

// The mean Kullback-Leibler divergence from `reference`, in nats, over its watched tokens and all
// others together. Nothing if the two did not score the same tokens.
std::optional<double> divergence(const protocol::Scored& reference, const protocol::Scored& other);

}  // namespace dyno
