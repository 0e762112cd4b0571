#include "backends/servers/reply_timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

using Judgement = std::variant<ServerSpeed, Unconfirmed>;

// Two sources agree if they differ by no more than this share.
constexpr double kAgreement = 0.1;
// The network and the scheduler can move any arrival by this much.
constexpr double kJitterSeconds = 0.003;
// Below this share of the control's time, a difference is mostly the control's noise.
constexpr double kMinDifference = 0.2;
// A smaller share of a request's time for the prompt means a duration in the wrong unit.
constexpr double kMinPromptShare = 1.0 / 200;
// A stream with fewer pieces than this for each token does not show when tokens were made.
constexpr double kMinPiecesPerToken = 0.8;
// If this share of a reply's tokens is seen to arrive, the rest cannot change its speed much.
constexpr double kNearlyAll = 0.95;
// Any prompt costs one pass over the weights. A fixed cost of more decode steps than this is
// queueing time.
constexpr double kMaxFixedSteps = 5;

template <class Read>
double sum_over(const Batch& batch, const Read& read) {
  double sum = 0;
  for (const Reply& reply : batch) sum += read(reply);
  return sum;
}

template <class Read>
double latest_of(const Batch& batch, const Read& read) {
  double latest = 0;
  for (const Reply& reply : batch) latest = std::max(latest, read(reply));
  return latest;
}

double whole_seconds(const Batch& batch) {
  return latest_of(batch, [](const Reply& reply) { return reply.end_time; });
}

double seconds_to_first_text(const Batch& batch) {
  return latest_of(batch, std::mem_fn(&Reply::first_text_time));
}

double seconds_to_last_text(const Batch& batch) {
  return latest_of(batch, std::mem_fn(&Reply::last_text_time));
}

double prefill_clock(const Batch& batch) {
  return batch.size() == 1 ? batch[0].prefill_seconds.value_or(0) : 0;
}

double generated_tokens(const Batch& batch) {
  return sum_over(batch, [](const Reply& reply) { return generated_count(reply).value_or(0); });
}

double piece_count(const Batch& batch) {
  return sum_over(batch,
                  [](const Reply& reply) { return static_cast<double>(reply.text_times.size()); });
}

bool hides_nothing(const Batch& batch) {
  return sum_over(batch, arrived_count) >= kNearlyAll * generated_tokens(batch);
}

double prompt_tokens(const Batch& batch) {
  return sum_over(batch, prompt_count);
}

double cached_tokens(const Batch& batch) {
  return sum_over(batch, [](const Reply& reply) { return reply.cached_tokens.value_or(0); });
}

// A number of tokens, and the time that they took.
struct Span {
  double tokens = 0;
  double seconds = 0;

  bool is_real() const { return tokens > 0 && seconds > 0; }
  double rate() const { return tokens / seconds; }

  bool agrees_with(const Span& other) const {
    if (!is_real() || !other.is_real()) return false;
    const double expected = tokens / other.rate();
    // Jitter may explain a small difference, but never more than half of a short time.
    return std::abs(seconds - expected) <=
           kAgreement * expected + std::min(kJitterSeconds, std::min(seconds, expected) / 2);
  }
};

// Reads the tokens and the seconds of a batch.
struct Gauge {
  double (*tokens)(const Batch&);
  double (*seconds)(const Batch&);

  Span between(const Batch& less, const Batch& more) const {
    return {tokens(more) - tokens(less), seconds(more) - seconds(less)};
  }
};

constexpr Gauge kWholeReplies{generated_tokens, whole_seconds};

std::string describe_sources(const std::vector<std::pair<const char*, Span>>& sources) {
  std::string text;
  for (const auto& [name, span] : sources) {
    if (!span.is_real()) continue;
    text += fmt::format("{}{} tok/s by {}", text.empty() ? " (" : ", ", format_number(span.rate()),
                        name);
  }
  return text.empty() ? "" : text + ")";
}

// The difference between two requests is accepted if half of the work takes half of that time.
Judgement confirm_difference(const TimingEvidence& evidence, const Gauge& gauge,
                             const Span& server_clock, const Span& stream) {
  const Span difference = gauge.between(evidence.control, evidence.timed);
  const char* flag = evidence.test.is_prefill() ? "-p" : "-n";
  if (difference.tokens < 2 ||
      difference.seconds <
          std::max(2 * kJitterSeconds, kMinDifference * gauge.seconds(evidence.control))) {
    return Unconfirmed{fmt::format(
        "the work was too short to be told from the request around it; use a larger {}", flag)};
  }
  const Span second_half =
      evidence.half.empty() ? Span{} : gauge.between(evidence.half, evidence.timed);
  if (second_half.agrees_with(difference)) {
    return ServerSpeed{difference.rate(), RateSource::kDifference};
  }
  return Unconfirmed{fmt::format("no two ways of timing it agree{}; try a larger {}",
                                 describe_sources({{"the server's clock", server_clock},
                                                   {"the stream", stream},
                                                   {"whole requests", difference},
                                                   {"their second half", second_half}}),
                                 flag),
                     evidence.half.empty()};
}

// Counts the tokens that the server really computed, if that is known and they lay at the test's
// depth. A cache that keeps only whole blocks leaves the rest of the depth to be computed again.
std::optional<double> computed_prompt_tokens(const TimingEvidence& evidence) {
  const Batch& timed = evidence.timed;
  if (evidence.test.depth == 0 || timed.front().cached_tokens) {
    if (2 * cached_tokens(timed) < 1.0 * evidence.test.depth * evidence.test.parallel) return {};
    return prompt_tokens(timed) - cached_tokens(timed);
  }
  const bool cache_held =
      whole_seconds(evidence.control) <=
      1.5 * whole_seconds(evidence.shortest) + kAgreement / 2 * whole_seconds(timed);
  if (!cache_held) return {};
  return prompt_tokens(timed) - prompt_tokens(evidence.control);
}

// Whether the server's clock gains more over a shorter request than ours does.
bool clock_runs_fast(const Batch& shorter, const Batch& timed) {
  const double ours = whole_seconds(timed) - whole_seconds(shorter);
  const double overhead = std::max(0.0, whole_seconds(shorter) - prefill_clock(shorter));
  return prefill_clock(timed) - prefill_clock(shorter) >
         (1 + kAgreement) * ours + kAgreement * overhead + kJitterSeconds;
}

// Whether the server's clock also counts time in which no prompt runs, such as that in a queue.
bool clock_counts_waiting(const TimingEvidence& evidence, const Span& server_clock) {
  const double fixed_seconds =
      prefill_clock(evidence.shortest) - prompt_tokens(evidence.shortest) / server_clock.rate();
  return fixed_seconds > kAgreement * server_clock.seconds +
                             kMaxFixedSteps * evidence.step_seconds + kJitterSeconds;
}

Judgement judge_prefill(const TimingEvidence& evidence) {
  const Gauge gauge{prompt_tokens, whole_seconds};
  const std::optional<double> computed = computed_prompt_tokens(evidence);
  const Span whole{computed.value_or(0), whole_seconds(evidence.timed)};
  const Span server_clock{whole.tokens, prefill_clock(evidence.timed)};
  const Span difference = gauge.between(evidence.control, evidence.timed);
  // The prefill cannot take longer than its request, nor less than the request minus the overhead
  // that the control shows.
  const bool control_recomputed = whole.tokens > (1 + kAgreement) * difference.tokens;
  const double overhead = whole_seconds(control_recomputed ? evidence.shortest : evidence.control);
  const double lower_bound =
      std::max((1 - kAgreement) * (whole.seconds - overhead) - kJitterSeconds,
               kMinPromptShare * whole.seconds);
  if (server_clock.is_real() && server_clock.seconds >= lower_bound &&
      server_clock.seconds <= (1 + kAgreement / 4) * whole.seconds &&
      !clock_counts_waiting(evidence, server_clock)) {
    if (!clock_runs_fast(evidence.half.empty() ? evidence.control : evidence.half,
                         evidence.timed)) {
      return ServerSpeed{server_clock.rate(), RateSource::kServerClock};
    }
    // The control alone may have been held up, as when a server first saves the last prompt's
    // cache.
    if (evidence.half.empty()) return Unconfirmed{"the server's clock outruns ours", true};
  }
  if (whole.agrees_with(difference)) return ServerSpeed{difference.rate(), RateSource::kDifference};
  return confirm_difference(evidence, gauge, server_clock, {});
}

// A reply that was made in full and then played back comes at an even pace, or at once. One that is
// sent in bursts as it is made pauses between them for as long as real steps take.
bool could_be_replay(const Reply& reply, const Span& difference) {
  constexpr size_t kMinPieces = 4;
  const std::vector<double>& times = reply.text_times;
  if (times.size() < kMinPieces) return false;
  std::vector<double> gaps(times.size() - 1);
  std::transform(times.begin() + 1, times.end(), times.begin(), gaps.begin(), std::minus<>());
  const double longest_even_gap = std::max(3 * median(gaps), 0.5 / difference.rate());
  double paused_seconds = 0;
  for (const double gap : gaps) paused_seconds += gap > longest_even_gap ? gap : 0;
  return paused_seconds < kAgreement / 2 * difference.seconds;
}

// A replay takes time too, so for a replayed reply the work ends where the text begins. Returns
// nothing unless the wait for that text grows with the work.
std::optional<Judgement> judge_as_replay(const TimingEvidence& evidence, const Span& server_clock,
                                         const Span& stream) {
  const Gauge waits{generated_tokens, seconds_to_first_text};
  if (server_clock.agrees_with(waits.between(evidence.control, evidence.timed))) {
    return ServerSpeed{server_clock.rate(), RateSource::kServerClock};
  }
  const bool is_bundled =
      sum_over(evidence.timed, arrived_count) >= 1.5 * piece_count(evidence.timed);
  // If tokens come one by one and too few arrive, the others were generated unseen, not replayed.
  if (!hides_nothing(evidence.timed) && !is_bundled) return std::nullopt;
  Judgement judgement = confirm_difference(evidence, waits, server_clock, stream);
  if (const auto* doubt = std::get_if<Unconfirmed>(&judgement)) {
    return doubt->half_may_settle_it ? std::optional(judgement) : std::nullopt;
  }
  if (hides_nothing(evidence.timed)) return judgement;
  const Span difference = kWholeReplies.between(evidence.control, evidence.timed);
  if (difference.agrees_with(waits.between(evidence.control, evidence.timed))) return std::nullopt;
  return Unconfirmed{
      "its text comes late and in bundles, so a replay cannot be told from unseen tokens; measure "
      "the server without its proxy"};
}

Judgement judge_decode(const TimingEvidence& evidence) {
  const Batch& timed = evidence.timed;
  const double pieces = piece_count(timed);
  // Once every token has come, whatever the server still sends is no decoding.
  const Gauge gauge = pieces >= generated_tokens(timed)
                          ? Gauge{generated_tokens, seconds_to_last_text}
                          : kWholeReplies;
  const Span difference = gauge.between(evidence.control, timed);
  // Each reply's first token comes from its prefill.
  const double steps = generated_tokens(timed) - static_cast<double>(timed.size());
  const Span server_clock{steps, timed.size() == 1 ? timed[0].decode_seconds.value_or(0) : 0};
  double first = HUGE_VAL;
  for (const Reply& reply : timed) first = std::min(first, reply.first_text_time());
  const Span stream{steps, seconds_to_last_text(timed) - first};
  const double on_time = whole_seconds(evidence.control) + kJitterSeconds;
  // A server that holds text back does so for half of the work too. Otherwise it was held up once.
  const bool began_late = first > on_time + kAgreement * stream.seconds &&
                          (evidence.half.empty() || seconds_to_first_text(evidence.half) >
                                                        on_time + kAgreement / 2 * stream.seconds);
  const bool stream_is_live = pieces >= kMinPiecesPerToken * generated_tokens(timed) && !began_late;

  if (server_clock.agrees_with(difference) ||
      (stream_is_live && server_clock.agrees_with(stream))) {
    return ServerSpeed{server_clock.rate(), RateSource::kServerClock};
  }
  // The stream and the difference both rest on the server's token count, so what arrived must
  // confirm it.
  if (stream_is_live && hides_nothing(timed) && stream.agrees_with(difference)) {
    return ServerSpeed{stream.rate(), RateSource::kStream};
  }
  if (began_late && difference.is_real() && could_be_replay(timed.front(), difference)) {
    if (auto judgement = judge_as_replay(evidence, server_clock, stream)) return *judgement;
  }
  return confirm_difference(evidence, gauge, server_clock, stream);
}

}  // namespace

void drop_preamble(std::span<Reply> replies, const Reply& one_token) {
  if (generated_count(one_token) != 1 || one_token.text_times.empty() ||
      (one_token.text_times.size() == 1 && one_token.blank_times.empty())) {
    return;
  }
  const double earliest_token = one_token.last_text_time() / 2;
  const auto preamble_pieces = static_cast<double>(one_token.text_times.size() - 1);
  for (Reply& reply : replies) {
    std::vector<double>& times = reply.text_times;
    if (times.empty()) continue;
    const double surplus = static_cast<double>(times.size()) - generated_count(reply).value_or(0);
    const auto by_time = std::lower_bound(times.begin(), times.end() - 1, earliest_token);
    const auto by_count = static_cast<int64_t>(std::clamp(surplus, 0.0, preamble_pieces));
    times.erase(times.begin(), std::max(by_time, times.begin() + by_count));
  }
}

Judgement judge_speed(const TimingEvidence& evidence) {
  return evidence.test.is_prefill() ? judge_prefill(evidence) : judge_decode(evidence);
}

}  // namespace dyno
