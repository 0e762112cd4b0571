#include "runtimes/service/scoring.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"

namespace dyno {
namespace {

constexpr size_t kScoringBatchTokens = 64;  // A row of logits can be a megabyte.
// JSON has no infinity and no NaN, so log-probabilities are clamped to this minimum.
constexpr double kMinLogProbability = -100;

void score_position(std::span<const float> logits, int next, const protocol::Score& request,
                    protocol::Scored& scored) {
  const float largest = *std::max_element(logits.begin(), logits.end());
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  const double log_total = largest + std::log(total);
  const auto log_probability = [&](int token) {
    const double value =
        token >= 0 && token < std::ssize(logits) ? logits[token] - log_total : kMinLogProbability;
    return value > kMinLogProbability ? value : kMinLogProbability;
  };
  scored.log_probabilities.push_back(log_probability(next));

  const auto count = static_cast<size_t>(request.watched_count);
  const size_t first = scored.watched_tokens.size();
  std::vector<int> watched(logits.size());
  if (first + count <= request.watched_tokens.size()) {
    watched.assign(&request.watched_tokens[first], &request.watched_tokens[first] + count);
  } else {
    std::iota(watched.begin(), watched.end(), 0);
    std::partial_sort(
        watched.begin(),
        watched.begin() + std::min<int64_t>(request.watched_count, std::ssize(logits)),
        watched.end(),
        [&](int left, int right) { return log_probability(left) > log_probability(right); });
    watched.resize(count, -1);
  }
  for (const int token : watched) {
    scored.watched_tokens.push_back(token);
    scored.watched_log_probabilities.push_back(log_probability(token));
  }
}

}  // namespace

protocol::Scored score_text(const protocol::Score& request, Session& session) {
  if (request.window < 2 || request.watched_count < 1) {
    throw Error("a window needs at least two tokens");
  }
  protocol::Scored scored{.tokens = session.encode(request.text)};
  if (std::ssize(scored.tokens) > request.most_tokens) {
    scored.tokens.resize(static_cast<size_t>(request.most_tokens));
  }
  // Most models predict badly without their BOS token, so each window starts with it.
  const std::vector<int> start = session.encode("");
  const auto vocabulary = static_cast<size_t>(session.vocabulary());
  const size_t stride = request.window - start.size();
  for (size_t first = start.size(); first < scored.tokens.size(); first += stride) {
    std::vector<int> window = start;
    const auto text =
        std::span(scored.tokens).subspan(first, std::min(stride, scored.tokens.size() - first));
    window.insert(window.end(), text.begin(), text.end());
    session.rewind(0);
    for (size_t done = 0; done + 1 < window.size(); done += kScoringBatchTokens) {
      const size_t count = std::min(kScoringBatchTokens, window.size() - 1 - done);
      const std::span<const float> logits =
          session.forward(std::span(window).subspan(done, count), static_cast<int>(count));
      for (size_t row = 0; row < count; ++row) {
        score_position(logits.subspan(row * vocabulary, vocabulary), window[done + row + 1],
                       request, scored);
      }
    }
  }
  return scored;
}

}  // namespace dyno
