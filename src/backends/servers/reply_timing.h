#pragma once

#include <span>

#include "backends/servers/reply_checks.h"

// Finds a server's speed from two sources that agree. Servers misreport their times, and proxies
// hold streams back or bundle them, so no one source is believed alone. Nothing in here reads a
// clock.
namespace dyno {

// The replies to requests that were sent at once. They may queue, so they are timed together.
using Batch = std::vector<Reply>;

// The replies from which one test's speed is judged. Each has passed its checks.
struct TimingEvidence {
  SpeedTest test;
  Batch timed{};
  // This is the same request without the timed work: one token to generate, or one more token of
  // prompt. The difference of the two is free of latency, of the cache and of the stream's shape.
  Batch control{};
  // For a prefill, this is the shortest new prompt, whose time is the overhead of any request.
  Batch shortest{};
  // This does half of the work. It is requested only when no other source confirms the difference.
  Batch half{};
  // This is the time of one decode step in the warm-up, or 0 if that did not show it.
  double step_seconds = 0;
};

struct ServerSpeed {
  double tokens_per_second = 0;
  RateSource source = RateSource::kServerClock;
};

struct Unconfirmed {
  std::string reason;
  bool half_may_settle_it = false;
};

// Some servers send text, such as "<think>", before the prompt has run. A reply of one token shows
// it, since only its last piece can be that token. This removes the same from `replies`.
void drop_preamble(std::span<Reply> replies, const Reply& one_token);

std::variant<ServerSpeed, Unconfirmed> judge_speed(const TimingEvidence& evidence);

}  // namespace dyno
