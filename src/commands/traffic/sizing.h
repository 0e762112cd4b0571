#pragma once

#include <optional>
#include <string>

#include "commands/traffic/load_generator.h"
#include "commands/traffic/pilot.h"

// Fits conversations to the servers' context and to the time. There is no clock in here.
namespace dyno::traffic {

struct TrialBudget {
  double seconds = 0;       // A trial should take about this long.
  double most_seconds = 0;  // It may take this long if even its least work needs that.
  int min_requests = 1;
};

// Gives a pilot that is as slow, and has as little room, as the worse of the two in each respect.
Pilot worse_of(const Pilot& left, const Pilot& right);

class TrialSizer {
 public:
  enum class Bound { kNone, kServer, kTime };

  struct Demand {
    int users = 1;  // Conversations are sized for this many at once.
    // If conversations share the server's context, this is the part of each.
    std::optional<int> fair_context{};
    std::optional<int> context{};  // The user asked for this length.
  };

  // Throws Unavailable if the server cannot hold such conversations.
  TrialSizer(const Scenario& scenario, const Pilot& pilot, const Demand& demand,
             const TrialBudget& budget);

  const ConversationSize& size() const { return size_; }
  // Says why conversations are shorter than the workload's own, and is empty if they are not.
  std::string shortening() const;
  double reply_tokens_per_turn() const { return work_.reply_tokens / work_.turns; }
  bool has_later_turns() const { return work_.turns > 1; }

  TrialPlan plan(const Load& load, int min_requests) const;
  TrialPlan plan(const Load& load) const { return plan(load, budget_.min_requests); }

 private:
  // The mean of some conversations of one size.
  struct ConversationWork {
    double turns = 0;
    double prompt_tokens = 0;  // This counts each token once, as a server with a cache does.
    double reply_tokens = 0;
  };

  void set_context(int context);
  double conversation_seconds(int users) const;
  int min_conversations(int users, int min_requests) const;

  const Scenario& scenario_;
  Pilot pilot_;
  TrialBudget budget_;
  ConversationSize size_;
  ConversationWork work_;
  Bound bound_ = Bound::kNone;
};

}  // namespace dyno::traffic
