#include "commands/bench/accuracy.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"

namespace dyno {
namespace {

struct Sum {
  int left;
  char sign;
  int right;

  int answer() const {
    if (sign == '*') return left * right;
    return sign == '+' ? left + right : left - right;
  }
};

// The sums range from ones that the smallest models get right to ones that need a few billion
// parameters.
constexpr Sum kSums[] = {{1, '+', 1}, {2, '+', 2},   {3, '+', 4},  {5, '+', 5},   {6, '+', 3},
                         {8, '+', 7}, {10, '+', 10}, {12, '+', 5}, {20, '+', 30}, {47, '+', 38},
                         {5, '-', 1}, {9, '-', 4},   {10, '-', 3}, {50, '-', 20}, {83, '-', 27},
                         {2, '*', 3}, {4, '*', 5},   {7, '*', 8},  {10, '*', 10}, {12, '*', 11}};

// Reads the number that starts a reply. Chat models often repeat the question first.
std::optional<int64_t> answer_in(std::string_view reply) {
  reply = trim(reply);
  reply = reply.substr(0, reply.find('\n'));
  if (const size_t equals = reply.rfind('='); equals != std::string_view::npos) {
    reply = trim(reply.substr(equals + 1));
  }
  return parse_integer(
      reply.substr(0, reply.find_first_not_of("0123456789", reply.starts_with('-') ? 1 : 0)));
}

}  // namespace

std::vector<std::string> arithmetic_prompts() {
  std::vector<std::string> prompts;
  for (const Sum& sum : kSums) {
    prompts.push_back(fmt::format(
        "2 + 3 = 5\n8 - 2 = 6\n3 * 3 = 9\n11 + 4 = 15\n{} {} {} =", sum.left, sum.sign, sum.right));
  }
  return prompts;
}

ArithmeticSheet::ArithmeticSheet(const std::vector<std::string>& replies) {
  for (const std::string& reply : replies) {
    if (!answers.emplace_back(answer_in(reply)) && odd_reply.empty()) odd_reply = reply;
  }
}

double ArithmeticSheet::percent_right() const {
  double right = 0;
  for (size_t index = 0; index < answers.size(); ++index) {
    right += answers[index] == kSums[index].answer() ? 1 : 0;
  }
  return 100 * right / std::size(kSums);
}

double ArithmeticSheet::percent_same_as(const ArithmeticSheet& other) const {
  double same = 0;
  for (size_t index = 0; index < answers.size(); ++index) {
    same += answers[index] && answers[index] == other.answers.at(index) ? 1 : 0;
  }
  return 100 * same / std::size(kSums);
}

bool ArithmeticSheet::is_garbage() const {
  // A broken engine mostly gives no number, or gives the same number for every question.
  return 2 * std::count(answers.begin(), answers.end(), std::nullopt) > std::ssize(answers) ||
         std::count(answers.begin(), answers.end(), answers.front()) == std::ssize(answers);
}

double perplexity(const protocol::Scored& scored) {
  const std::vector<double>& values = scored.log_probabilities;
  return std::exp(-std::accumulate(values.begin(), values.end(), 0.0) /
                  static_cast<double>(values.size()));
}

std::optional<double> divergence(const protocol::Scored& reference, const protocol::Scored& other) {
  const size_t positions = reference.log_probabilities.size();
  const std::vector<double>& theirs = reference.watched_log_probabilities;
  const std::vector<double>& ours = other.watched_log_probabilities;
  if (positions == 0 || reference.tokens != other.tokens ||
      reference.watched_tokens != other.watched_tokens || theirs.size() != ours.size()) {
    return std::nullopt;
  }
  // Rounding can leave the unwatched tokens no probability, which would have no logarithm.
  constexpr double kSmallestRest = 1e-9;
  const size_t watched = theirs.size() / positions;
  double total = 0;
  for (size_t position = 0; position < positions; ++position) {
    double their_rest = 1;
    double our_rest = 1;
    for (size_t index = position * watched; index < (position + 1) * watched; ++index) {
      total += std::exp(theirs[index]) * (theirs[index] - ours[index]);
      their_rest -= std::exp(theirs[index]);
      our_rest -= std::exp(ours[index]);
    }
    their_rest = std::max(their_rest, kSmallestRest);
    total += their_rest * std::log(their_rest / std::max(our_rest, kSmallestRest));
  }
  return std::max(0.0, total / static_cast<double>(positions));
}

}  // namespace dyno
