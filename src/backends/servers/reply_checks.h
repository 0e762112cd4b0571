#pragma once

#include "backends/servers/server_api.h"

// Whether replies did the work that was asked, and how fast. There is no clock in here.
namespace dyno {

struct AskedWork {
  SpeedTest test;
  double overhead_tokens = 0;  // That start every prompt, and so may be cached.
};

// `prefix` is the reply to the request that filled the cache to the test's depth, if any. Returns
// why the reply cannot be used; empty when it can.
std::string reply_fault(const AskedWork& asked, const Reply& reply, const Reply* prefix);

// Of replies without a fault that were asked for at once, summed.
double tokens_per_second(const AskedWork& asked, const std::vector<Reply>& replies,
                         const std::vector<Reply>& prefixes);

}  // namespace dyno
