#include "commands/traffic/figures.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dyno::traffic {
namespace {

constexpr double kMaxPlausibleTokens = 1e9;

std::optional<double> plausible(std::optional<double> count) {
  return count >= 0 && count < kMaxPlausibleTokens ? count : std::nullopt;
}

// A piece of text holds at least one token, but a server may send a few that it does not count.
double tokens_in(const Reply& reply) {
  const auto pieces = static_cast<double>(reply.text_times.size());
  const double counted = plausible(reply.generated_tokens).value_or(0);
  return counted >= pieces / 2 && counted <= 2.0 * reply.asked_tokens + pieces ? counted : pieces;
}

// A proxy may collect a reply and send it all at once, which would pass for a huge speed.
bool was_held(const Reply& reply) {
  constexpr double kMinStreamedTokens = 8;
  constexpr double kFastestStepSeconds = 1e-4;
  const double seconds = reply.last_text_time() - reply.first_text_time();
  const double tokens = tokens_in(reply);
  return tokens >= kMinStreamedTokens && seconds < std::max(kFastestStepSeconds * (tokens - 1),
                                                            reply.decode_seconds.value_or(0) / 2);
}

// Says of each request whether no other was in flight beside it.
std::vector<bool> find_lone_requests(const std::vector<SentRequest>& requests) {
  std::vector<size_t> order(requests.size());
  std::iota(order.begin(), order.end(), 0);
  const auto start = [&](size_t place) { return requests[order[place]].reply.sent_at; };
  std::sort(order.begin(), order.end(), [&](size_t left, size_t right) {
    return requests[left].reply.sent_at < requests[right].reply.sent_at;
  });
  std::vector<bool> is_lone(requests.size());
  double busy_until = 0;
  for (size_t place = 0; place < order.size(); ++place) {
    const double end = start(place) + requests[order[place]].reply.end_time;
    is_lone[order[place]] =
        busy_until <= start(place) && (place + 1 == order.size() || end <= start(place + 1));
    busy_until = std::max(busy_until, end);
  }
  return is_lone;
}

// The cache is lost when more of the previous prompt ran again than a template would rewrite.
void add_cache_loss(const SentRequest& request, bool is_lone, double seconds_per_prompt_token,
                    CacheLoss& loss) {
  constexpr double kRewrittenTokens = 64;
  // A server's prefill is at most this much slower at depth than in the pilot.
  constexpr double kMaxSlowdown = 2.5;
  const Reply& reply = request.reply;
  const double reusable = plausible(request.reusable_tokens).value_or(0);
  const double prompt = plausible(reply.prompt_tokens).value_or(0);
  if (reusable == 0 || prompt <= reusable) return;
  const double seconds =
      std::min(reply.first_text_time(), reply.prefill_seconds.value_or(HUGE_VAL));
  const std::optional<double> cached = plausible(reply.cached_tokens);
  const bool is_lost =
      cached ? reusable - *cached > std::max(kRewrittenTokens, reusable / 10)
             : is_lone && seconds / seconds_per_prompt_token >
                              std::max(kMaxSlowdown * (prompt - reusable), prompt - reusable / 3);
  if (!is_lost) return;
  const double tokens = reusable - cached.value_or(0);
  ++loss.turns;
  loss.tokens += tokens;
  loss.seconds += seconds * tokens / (prompt - cached.value_or(0));
  loss.is_inferred |= !cached;
}

void add_times(const SentRequest& request, Figures& figures) {
  const Reply& reply = request.reply;
  const double ttft_ms = 1e3 * reply.first_text_time();
  (request.turn == 0 ? figures.first_ttft_ms : figures.later_ttft_ms).push_back(ttft_ms);
  figures.latency_ms.push_back(1e3 * reply.end_time);
  TurnFigures& turn = figures.by_turn[request.turn];
  turn.ttft_ms.push_back(ttft_ms);
  turn.latency_ms.push_back(1e3 * reply.end_time);
  if (const auto prompt = plausible(reply.prompt_tokens)) turn.prompt_tokens.push_back(*prompt);
}

// Gives the part of the wait for a first token that the request's own prompt does not explain.
double queued_seconds(const Reply& reply, double seconds_per_prompt_token) {
  const double new_tokens = reply.prompt_tokens.value_or(0) - reply.cached_tokens.value_or(0);
  return std::max(0.0, reply.first_text_time() -
                           reply.prefill_seconds.value_or(new_tokens * seconds_per_prompt_token));
}

// Returns the speed by which it is judged, which counts `waited_seconds` too. A reply of one token
// has none.
std::optional<double> add_speed(const Reply& reply, double waited_seconds, Figures& figures) {
  const double steps = tokens_in(reply) - 1;
  const double seconds = reply.last_text_time() - reply.first_text_time();
  if (was_held(reply)) {
    ++figures.held_replies;
    return steps / reply.end_time;
  }
  if (steps < 1 || reply.text_times.size() < 2 || seconds <= 0) return std::nullopt;
  figures.decode_steps += steps;
  figures.decode_seconds += seconds;
  for (size_t piece = 1; piece < reply.text_times.size(); ++piece) {
    figures.gaps_ms.push_back(1e3 * (reply.text_times[piece] - reply.text_times[piece - 1]));
  }
  figures.speeds.push_back(steps / seconds);
  return steps / (seconds + waited_seconds);
}

void add_counts(const Reply& reply, Figures& figures) {
  const double prompt = plausible(reply.prompt_tokens).value_or(0);
  figures.generated_tokens += tokens_in(reply);
  figures.counts_are_estimates |= reply.generated_tokens != tokens_in(reply);
  if (prompt > 0) {
    figures.longest_context = std::max(figures.longest_context, prompt + tokens_in(reply));
  }
  if (const auto cached = plausible(reply.cached_tokens); cached && *cached <= prompt) {
    figures.counted_prompt_tokens += prompt;
    figures.cached_tokens += *cached;
  }
  if (reply.accepted_tokens >= 0 && reply.accepted_tokens <= reply.drafted_tokens) {
    figures.drafted_tokens += reply.drafted_tokens;
    figures.accepted_tokens += reply.accepted_tokens;
  }
}

// Without a count of cached tokens, only a trial's first prompt is known to have run whole.
void add_phases(const Reply& reply, bool is_first, Figures& figures) {
  if (was_held(reply)) return;
  const double first_token = reply.sent_at + reply.first_text_time();
  if (reply.prompt_tokens > reply.cached_tokens.value_or(0) && (reply.cached_tokens || is_first)) {
    figures.prefill.spans.push_back({reply.sent_at, first_token});
    figures.prefill.tokens += reply.prompt_tokens.value_or(0) - reply.cached_tokens.value_or(0);
  }
  if (reply.text_times.size() > 1) {
    figures.decode.spans.push_back({first_token, reply.sent_at + reply.last_text_time()});
    figures.decode.tokens += tokens_in(reply) - 1;
  }
}

}  // namespace

double PhaseWork::tokens_per_second() const {
  double seconds = 0;
  for (const TimeSpan& span : spans) seconds += span.seconds();
  return tokens / seconds;
}

void Figures::add(const TrialLog& log, const Limits& limits, double seconds_per_prompt_token) {
  seconds += log.span.seconds();
  was_stopped |= log.was_stopped;
  const std::vector<bool> is_lone = find_lone_requests(log.requests);
  for (size_t index = 0; index < log.requests.size(); ++index) {
    const SentRequest& request = log.requests[index];
    const Reply& reply = request.reply;
    ++requests;
    late_ms.push_back(1e3 * request.late_seconds);
    if (!reply.failure.empty()) {
      ++failed;
      last_failure = reply.failure;
      continue;
    }
    add_times(request, *this);
    add_counts(reply, *this);
    add_cache_loss(request, is_lone[index], seconds_per_prompt_token, cache_loss);
    if (is_lone[index]) add_phases(reply, index == 0, *this);
    const bool starts_late = reply.first_text_time() > limits.max_ttft_seconds.value_or(HUGE_VAL);
    // Without a limit on the wait, a queue of any length would otherwise pass.
    const double waited =
        limits.max_ttft_seconds ? 0 : queued_seconds(reply, seconds_per_prompt_token);
    const bool writes_slowly =
        add_speed(reply, waited, *this).value_or(HUGE_VAL) < limits.min_speed.value_or(0);
    slow_to_start += starts_late ? 1 : 0;
    slow_to_write += writes_slowly ? 1 : 0;
    good += starts_late || writes_slowly ? 0 : 1;
  }
}

std::optional<double> Figures::turn_seconds(double reply_tokens) const {
  if (decode_steps == 0) return std::nullopt;
  const double waiting_ms = std::accumulate(first_ttft_ms.begin(), first_ttft_ms.end(), 0.0) +
                            std::accumulate(later_ttft_ms.begin(), later_ttft_ms.end(), 0.0);
  return 1e-3 * waiting_ms / answered() + (reply_tokens - 1) * decode_seconds / decode_steps;
}

}  // namespace dyno::traffic
