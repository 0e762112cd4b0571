#pragma once

#include "backends/servers/server_api.h"

// Whether a reply did the work that was asked. There is no clock in here.
namespace dyno {

struct AskedWork {
  SpeedTest test;
  double overhead_tokens = 0;  // The server starts every prompt with these, so they may be cached.
};

// No fewer tokens than this arrived: each piece holds one at least, and so does each word.
double arrived_count(const Reply& reply);

// The tokens that a reply generated, by the server's count where what was asked or what arrived
// bears it out. Nothing if the three contradict each other.
std::optional<double> generated_count(const Reply& reply);

// The whole prompt's tokens, by the server's count or else as the prompt was planned.
double prompt_count(const Reply& reply);

// Both return why a reply cannot be used, or an empty text. The first is for any reply, and the
// second for the one that runs the test itself.
std::string basic_fault(const Reply& reply);
std::string reply_fault(const AskedWork& asked, const Reply& reply);

}  // namespace dyno
