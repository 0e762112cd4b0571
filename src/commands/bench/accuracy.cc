#include "commands/bench/accuracy.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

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

// The two lists have the log-probabilities of one position's watched tokens.
double divergence_at(std::span<const double> theirs, std::span<const double> ours, size_t sampled) {
  // Rounding can leave the other tokens no probability, which would have no logarithm.
  constexpr double kSmallestRest = 1e-9;
  // One draw beyond this would outweigh thousands of others.
  constexpr double kLargestLogRatio = 5;
  const size_t likeliest = theirs.size() - sampled;
  double total = 0;
  double their_rest = 1;
  double our_rest = 1;
  for (size_t index = 0; index < likeliest; ++index) {
    total += std::exp(theirs[index]) * (theirs[index] - ours[index]);
    their_rest -= std::exp(theirs[index]);
    our_rest -= std::exp(ours[index]);
  }
  their_rest = std::max(their_rest, kSmallestRest);
  const double log_ratio = std::log(their_rest / std::max(our_rest, kSmallestRest));
  total += their_rest * log_ratio;
  // The divergence within the rest is the mean of -log r, where r is our share of the rest over
  // theirs. Adding r - 1, whose mean is 0, takes out most of the noise while r is near 1.
  for (size_t index = likeliest; index < theirs.size(); ++index) {
    const double log_r = ours[index] - theirs[index] + log_ratio;
    const double r_less_one = std::expm1(std::min(log_r, kLargestLogRatio));
    total += their_rest * (r_less_one - log_r) / static_cast<double>(sampled);
  }
  return total;
}

MeanEstimate clamped(MeanEstimate estimate, double high) {
  const auto clamp = [&](double value) { return std::clamp(value, 0.0, high); };
  if (estimate.interval) {
    estimate.interval = {clamp(estimate.interval->low), clamp(estimate.interval->high)};
  }
  estimate.mean = clamp(estimate.mean);
  return estimate;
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

MeanEstimate perplexity(const protocol::Scored& scored) {
  const auto [mean, interval] = mean_by_batches(scored.log_probabilities);
  if (!interval) return {std::exp(-mean), std::nullopt};
  return {std::exp(-mean), Interval{std::exp(-interval->high), std::exp(-interval->low)}};
}

std::optional<MeanEstimate> divergence(const protocol::Scored& reference,
                                       const protocol::Scored& other) {
  const size_t positions = reference.log_probabilities.size();
  const std::span theirs(reference.watched_log_probabilities);
  const std::span ours(other.watched_log_probabilities);
  if (positions == 0 || reference.tokens != other.tokens ||
      reference.watched_tokens != other.watched_tokens || theirs.size() != ours.size()) {
    return std::nullopt;
  }
  const size_t watched = theirs.size() / positions;
  const size_t sampled =
      std::min(watched, static_cast<size_t>(std::max(0, reference.sampled_count)));
  std::vector<double> each;
  for (size_t first = 0; each.size() < positions; first += watched) {
    each.push_back(
        divergence_at(theirs.subspan(first, watched), ours.subspan(first, watched), sampled));
  }
  return clamped(mean_by_batches(each), HUGE_VAL);
}

std::optional<MeanEstimate> top_token_agreement(const protocol::Scored& reference,
                                                const protocol::Scored& other) {
  if (reference.top_tokens.empty() || reference.tokens != other.tokens ||
      reference.top_tokens.size() != other.top_tokens.size()) {
    return std::nullopt;
  }
  std::vector<double> each(reference.top_tokens.size());
  std::transform(reference.top_tokens.begin(), reference.top_tokens.end(), other.top_tokens.begin(),
                 each.begin(), [](int theirs, int ours) { return theirs == ours ? 100 : 0; });
  return clamped(mean_by_batches(each), 100);
}

}  // namespace dyno
