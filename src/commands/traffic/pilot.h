#pragma once

#include "backends/servers/server_api.h"
#include "commands/traffic/workloads/conversation.h"

namespace dyno::traffic {

// What one short request shows of a server, from which trials are sized.
struct Pilot {
  double seconds_per_prompt_token = 0;
  double seconds_per_generated_token = 0;
  double bytes_per_token = 3;
  ServerRoom room{};
  double startup_seconds = 0;  // Each trial first spends this long on loading and warming up.
};

// Sends a request of one token, and finds a form that the server takes. Throws if there is none.
Reply warm_up(ServerApi& api, const Deadline& deadline);

// `warm_up_reply` shows what the chat template adds to a prompt.
Pilot run_pilot(ChatSession& session, const Scenario& scenario, const Reply& warm_up_reply,
                uint64_t seed, const Deadline& deadline);

}  // namespace dyno::traffic
