#pragma once

#include "backends/servers/server_api.h"

// Checks whether a reply did the work that was asked. Nothing in here reads a clock.
namespace dyno {

struct AskedWork {
  SpeedTest test;
  double overhead_tokens = 0;  // The server starts every prompt with these, so they may be cached.
};

// Gives a lower bound on the tokens that arrived: each piece holds at least one, and so does each
// word.
double arrived_count(const Reply& reply);

// Counts the tokens that a reply generated. The server's count is used if the request or the stream
// confirms it. Gives nothing if all three disagree.
std::optional<double> generated_count(const Reply& reply);

// Counts the whole prompt's tokens, by the server's count or else as the prompt was planned.
double prompt_count(const Reply& reply);

// Both return why a reply cannot be used, or an empty text. The first is for any reply, and the
// second for the one that runs the test itself.
std::string basic_fault(const Reply& reply);
std::string reply_fault(const AskedWork& asked, const Reply& reply);

}  // namespace dyno
