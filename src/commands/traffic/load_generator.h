#pragma once

#include <optional>
#include <vector>

#include "backends/servers/server_api.h"
#include "commands/traffic/load.h"
#include "commands/traffic/workloads/conversation.h"

namespace dyno::traffic {

// One stretch of traffic at one load. Its times count from its start.
struct TrialPlan {
  Load load{};
  ConversationSize size{};
  // This counts each user's conversations or, at a rate, all the requests.
  int count = 1;
  double joining_seconds = 0;  // Users join one by one over this time.
  double stop_seconds = 0;     // After this, no user sends another request.
  double abort_seconds = 0;    // After this, whatever is unanswered has failed.
};

struct SentRequest {
  int turn = 0;  // The first is 0.
  // Its `sent_at` is when the request was due, and its times count from then. It has no text.
  Reply reply{};
  double late_seconds = 0;  // We sent it this long after it was due.
  // This was the length of the conversation's previous prompt, which a cache should still hold.
  std::optional<double> reusable_tokens{};
};

struct TrialLog {
  std::vector<SentRequest> requests{};
  TimeSpan span{};
  bool was_stopped = false;  // Some conversations were unfinished at the plan's stop_seconds.
};

// Runs the plan on the calling thread. `draw` gives the trial and the salt of its conversations.
TrialLog generate_load(ServerApi& api, const Scenario& scenario, const TrialPlan& plan,
                       const Draw& draw, const std::function<void(size_t answered)>& on_progress);

}  // namespace dyno::traffic
