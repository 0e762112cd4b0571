#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/traffic/load_generator.h"

// What the requests of one or more trials add up to. There is no clock in here.
namespace dyno::traffic {

// The answered requests at one place in their conversations.
struct TurnFigures {
  std::vector<double> ttft_ms;
  std::vector<double> latency_ms;
  std::vector<double> prompt_tokens;
};

// Later turns whose history ran through the model again.
struct CacheLoss {
  int turns = 0;
  double tokens = 0;
  double seconds = 0;
  bool is_inferred = false;  // The server counts no cached tokens, so its times were judged.
};

// The time in which requests ran alone and in one phase, and the tokens of that work.
struct PhaseWork {
  std::vector<TimeSpan> spans;
  double tokens = 0;

  double tokens_per_second() const;
};

struct Figures {
  double seconds = 0;
  int requests = 0;
  int failed = 0;
  int slow_to_start = 0;  // This and the next count the answered requests that missed a limit.
  int slow_to_write = 0;
  int good = 0;
  std::string last_failure;

  std::vector<double> first_ttft_ms;
  std::vector<double> later_ttft_ms;
  std::vector<double> latency_ms;
  std::vector<double> gaps_ms;
  std::vector<double> speeds;  // Each reply has one, from its first token to its last.
  std::vector<double> late_ms;
  std::map<int, TurnFigures> by_turn;

  double generated_tokens = 0;
  double decode_steps = 0;  // This and the next are summed over the replies that have a speed.
  double decode_seconds = 0;
  double longest_context = 0;
  // This and the next are summed over the replies that count their cached tokens.
  double counted_prompt_tokens = 0;
  double cached_tokens = 0;
  double drafted_tokens = 0;
  double accepted_tokens = 0;
  CacheLoss cache_loss;
  PhaseWork prefill;
  PhaseWork decode;

  int held_replies = 0;  // These arrived in one burst, so they show no speed.
  bool counts_are_estimates = false;
  bool was_stopped = false;

  // `seconds_per_prompt_token` is the server's speed on a new prompt that it runs alone.
  void add(const TrialLog& log, const Limits& limits, double seconds_per_prompt_token);

  int answered() const { return requests - failed; }
  bool is_within_limits() const { return good > 0 && good >= Limits::kRequiredShare * requests; }
  // Gives the mean wait for a first token, plus the time to write a reply of this length.
  std::optional<double> turn_seconds(double reply_tokens) const;
};

}  // namespace dyno::traffic
