#include "backends/servers/reply_timing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"

namespace dyno {
namespace {

using Judgement = std::variant<ServerSpeed, Unconfirmed>;

constexpr double kAgreement = 0.1;
constexpr double kJitterSeconds = 0.003;
// Below this share of the control's time, a difference is mostly the control's noise.
constexpr double kLeastDifference = 0.2;
// No request spends less of its time on the prompt. A duration in the wrong unit does.
constexpr double kLeastPromptShare = 1.0 / 200;
// A stream with fewer pieces than this for each token does not show when tokens were made.
constexpr double kLeastPiecesPerToken = 0.8;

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

double generated_tokens(const Batch& batch) {
  return sum_over(batch, [](const Reply& reply) { return generated_count(reply).value_or(0); });
}

double prompt_tokens(const Batch& batch) {
  return sum_over(batch, prompt_count);
}

double cached_tokens(const Batch& batch) {
  return sum_over(batch, [](const Reply& reply) { return reply.cached_tokens.value_or(0); });
}

// So many tokens in so many seconds.
struct Span {
  double tokens = 0;
  double seconds = 0;

  bool is_real() const { return tokens > 0 && seconds > 0; }
  double rate() const { return tokens / seconds; }

  bool agrees_with(const Span& other) const {
    if (!is_real() || !other.is_real()) return false;
    const double expected = tokens / other.rate();
    // Jitter excuses a small gap, and never a multiple.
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

std::string describe_sources(const std::vector<std::pair<const char*, Span>>& sources) {
  std::string text;
  for (const auto& [name, span] : sources) {
    if (!span.is_real()) continue;
    text += fmt::format("{}{} tok/s by {}", text.empty() ? " (" : ", ", format_number(span.rate()),
                        name);
  }
  return text.empty() ? "" : text + ")";
}

// The difference between two requests stands if half of the work takes half of it.
Judgement confirm_difference(const TimingEvidence& evidence, const Gauge& gauge,
                             const Span& server_clock, const Span& stream) {
  const Span difference = gauge.between(evidence.control, evidence.timed);
  const char* flag = evidence.test.is_prefill() ? "-p" : "-n";
  if (difference.tokens < 2 ||
      difference.seconds <
          std::max(2 * kJitterSeconds, kLeastDifference * gauge.seconds(evidence.control))) {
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

// The tokens that the server really computed, if that is known and they lay at the test's depth. A
// cache that keeps only whole blocks leaves the rest of the depth to be computed again.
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

Judgement judge_prefill(const TimingEvidence& evidence) {
  const Gauge gauge{prompt_tokens, whole_seconds};
  const std::optional<double> computed = computed_prompt_tokens(evidence);
  const Span whole{computed.value_or(0), whole_seconds(evidence.timed)};
  const Span server_clock{
      whole.tokens, evidence.timed.size() == 1 ? evidence.timed[0].prefill_seconds.value_or(0) : 0};
  const Span difference = gauge.between(evidence.control, evidence.timed);
  // The prompt ran within the request, and for no less than what a request without it leaves over.
  const bool control_recomputed = whole.tokens > (1 + kAgreement) * difference.tokens;
  const double overhead = whole_seconds(control_recomputed ? evidence.shortest : evidence.control);
  const double least = std::max((1 - kAgreement) * (whole.seconds - overhead) - kJitterSeconds,
                                kLeastPromptShare * whole.seconds);
  if (server_clock.is_real() && server_clock.seconds >= least &&
      server_clock.seconds <= (1 + kAgreement / 4) * whole.seconds) {
    return ServerSpeed{server_clock.rate(), RateSource::kServerClock};
  }
  if (whole.agrees_with(difference)) return ServerSpeed{difference.rate(), RateSource::kDifference};
  return confirm_difference(evidence, gauge, server_clock, {});
}

// A reply that was made in full and then played back has no gap as long as a real step.
bool was_replayed(const Batch& batch, const Span& difference) {
  const std::vector<double>& times = batch.front().text_times;
  double live_seconds = 0;
  for (size_t piece = 1; piece < times.size(); ++piece) {
    const double gap = times[piece] - times[piece - 1];
    if (2 * gap * difference.rate() > 1) live_seconds += gap;
  }
  return batch.size() == 1 && live_seconds < kAgreement / 2 * difference.seconds;
}

Judgement judge_decode(const TimingEvidence& evidence) {
  const Batch& timed = evidence.timed;
  const Gauge whole_requests{generated_tokens, whole_seconds};
  const Span difference = whole_requests.between(evidence.control, timed);
  // Each reply's first token comes from its prefill.
  const double steps = generated_tokens(timed) - static_cast<double>(timed.size());
  const Span server_clock{steps, timed.size() == 1 ? timed[0].decode_seconds.value_or(0) : 0};
  double first = HUGE_VAL;
  for (const Reply& reply : timed) first = std::min(first, reply.first_text_time());
  const Span stream{steps, latest_of(timed, std::mem_fn(&Reply::last_text_time)) - first};
  const double pieces = sum_over(
      timed, [](const Reply& reply) { return static_cast<double>(reply.text_times.size()); });
  const bool has_every_token = pieces >= kLeastPiecesPerToken * generated_tokens(timed);
  const bool began_late =
      first - whole_seconds(evidence.control) > kAgreement * stream.seconds + kJitterSeconds;
  const bool stream_is_live = has_every_token && !began_late;

  if (server_clock.agrees_with(difference) ||
      (stream_is_live && server_clock.agrees_with(stream))) {
    return ServerSpeed{server_clock.rate(), RateSource::kServerClock};
  }
  if (stream_is_live && stream.agrees_with(difference)) {
    return ServerSpeed{stream.rate(), RateSource::kStream};
  }
  // Playing a reply back takes time too, so then the work ends where the text begins.
  const bool is_replay =
      has_every_token && began_late && difference.is_real() && was_replayed(timed, difference);
  return confirm_difference(
      evidence, is_replay ? Gauge{generated_tokens, seconds_to_first_text} : whole_requests,
      server_clock, stream);
}

}  // namespace

Judgement judge_speed(const TimingEvidence& evidence) {
  return evidence.test.is_prefill() ? judge_prefill(evidence) : judge_decode(evidence);
}

}  // namespace dyno
