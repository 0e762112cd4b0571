#include "commands/traffic/sizing.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/random.h"

namespace dyno::traffic {
namespace {

// A text's length in tokens is known only roughly, so it may fill only this much of a context.
constexpr double kUsableContextShare = 0.88;
constexpr double kPlannedShareOfTrial = 0.85;
constexpr double kShrinkStep = 0.9;
// As a rule of thumb, attention has doubled a token's time at this depth.
constexpr double kDoublingDepth = 6000;
// More requests than this would add little, even to p99.
constexpr double kEnoughRequests = 1000;
constexpr double kMaxArrivals = 1e6;
// A reply's limit says little about its length beyond this.
constexpr int kLongestExpectedReply = 1024;

std::optional<int> smaller(std::optional<int> left, std::optional<int> right) {
  return left && (!right || left < right) ? left : right;
}

}  // namespace

Pilot worse_of(const Pilot& left, const Pilot& right) {
  return {std::max(left.seconds_per_prompt_token, right.seconds_per_prompt_token),
          std::max(left.seconds_per_generated_token, right.seconds_per_generated_token),
          std::min(left.bytes_per_token, right.bytes_per_token),
          {smaller(left.room.context, right.room.context), std::nullopt},
          std::max(left.startup_seconds, right.startup_seconds)};
}

TrialSizer::TrialSizer(const Scenario& scenario, const Pilot& pilot, const Demand& demand,
                       const TrialBudget& budget)
    : scenario_(scenario), pilot_(pilot), budget_(budget), size_{0, pilot.bytes_per_token} {
  const int room = pilot.room.context.value_or(INT32_MAX);
  const auto usable = static_cast<int>(kUsableContextShare * room);
  const int shared =
      std::min(usable, static_cast<int>(kUsableContextShare * demand.fair_context.value_or(room)));
  const int least = scenario.min_context(
      {std::min(usable, demand.context.value_or(shared)), size_.bytes_per_token});
  if (least > usable || demand.context > room) {
    throw Unavailable(
        "its context of {} tokens is too short for conversations of {}. Give it more, with "
        "llama-server's -c or OLLAMA_CONTEXT_LENGTH.",
        room, std::max(least, demand.context.value_or(0)));
  }
  if (demand.context) {
    if (*demand.context > usable) bound_ = Bound::kServer;
    set_context(std::clamp(*demand.context, least, usable));
    return;
  }
  const int full = scenario.full_context(size_.bytes_per_token);
  if (shared < full) bound_ = Bound::kServer;
  set_context(std::max(least, std::min(full, shared)));
  while (size_.context > least &&
         conversation_seconds(demand.users) * min_conversations(demand.users, budget.min_requests) >
             kPlannedShareOfTrial * budget.seconds) {
    bound_ = Bound::kTime;
    set_context(std::max(least, static_cast<int>(kShrinkStep * size_.context)));
  }
}

void TrialSizer::set_context(int context) {
  constexpr int kSamples = 8;
  size_.context = context;
  work_ = {};
  for (int index = 0; index < kSamples; ++index) {
    const Conversation conversation = scenario_.write(size_, {child_seed(0, index), index});
    work_.prompt_tokens += size_.tokens_of(conversation.tools) / kSamples;
    for (const Turn& turn : conversation.turns) {
      work_.turns += 1.0 / kSamples;
      work_.prompt_tokens += size_.tokens_of(turn.messages) / kSamples;
      work_.reply_tokens += 1.0 * std::min(turn.max_tokens, kLongestExpectedReply) / kSamples;
    }
  }
}

// Prompts queue for the same arithmetic, while replies gain something from being batched.
double TrialSizer::conversation_seconds(int users) const {
  const double mean_depth = (work_.prompt_tokens + work_.reply_tokens) / 2;
  return (1 + mean_depth / kDoublingDepth) *
         (users * work_.prompt_tokens * pilot_.seconds_per_prompt_token +
          std::pow(users, 0.7) * work_.reply_tokens * pilot_.seconds_per_generated_token);
}

int TrialSizer::min_conversations(int users, int min_requests) const {
  return static_cast<int>(std::ceil(min_requests / (users * work_.turns)));
}

TrialPlan TrialSizer::plan(const Load& load, int min_requests) const {
  // A trial outlasts its estimate by this factor before it is stopped.
  constexpr double kPatience = 2;
  const double alone = conversation_seconds(1);
  TrialPlan plan{load, size_};
  if (load.is_rate()) {
    const double arrivals = std::round(kPlannedShareOfTrial * budget_.seconds * load.level);
    const double least = std::min(std::max<double>(std::ceil(work_.turns), min_requests),
                                  std::ceil(budget_.most_seconds * load.level));
    plan.count = static_cast<int>(std::clamp(arrivals, least, kMaxArrivals));
    plan.stop_seconds = plan.count / load.level;
    plan.abort_seconds =
        plan.stop_seconds + std::max(budget_.seconds, kPatience * kPatience * alone);
    return plan;
  }
  const double together = conversation_seconds(load.users());
  const double affordable = std::min(kPlannedShareOfTrial * budget_.seconds / together,
                                     kEnoughRequests / (load.users() * work_.turns));
  const int least = min_conversations(load.users(), min_requests);
  plan.count = std::max(least, static_cast<int>(affordable));
  plan.joining_seconds = alone / work_.turns;
  plan.stop_seconds = std::max({kPatience * budget_.seconds, kPatience * alone,
                                std::min(kPatience * least * together, budget_.most_seconds)});
  plan.abort_seconds = kPatience * plan.stop_seconds;
  return plan;
}

std::string TrialSizer::shortening() const {
  const std::string left_out = scenario_.left_out(size_);
  if (bound_ == Bound::kNone && left_out.empty()) return "";
  const std::string what = fmt::format("conversations were cut to about {} tokens{}", size_.context,
                                       left_out.empty() ? "" : ", so " + left_out);
  if (bound_ == Bound::kNone) return what + ".";
  return what + (bound_ == Bound::kTime
                     ? ", to fit the time. For longer ones, give --context or more time."
                     : ", to fit the server's context. For longer ones, give it more.");
}

}  // namespace dyno::traffic
