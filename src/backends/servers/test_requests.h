#pragma once

#include "backends/servers/prompt_writer.h"
#include "backends/servers/reply_timing.h"

namespace dyno {

// One attempt at one test on a server: the timed requests, and the controls that check them.
class TestRequests {
 public:
  static constexpr int kAttempts = 3;

  // `attempt` counts from 0, and later attempts ask a little differently. `step_seconds` is the
  // time of one decode step in the warm-up, or 0.
  TestRequests(ServerApi& api, PromptWriter& writer, const SpeedTest& test, int attempt,
               double step_seconds, const Deadline& deadline);

  // Returns the speed, or nothing after adding the reason to the log's faults.
  std::optional<double> measure(RequestLog& log);

 private:
  enum class Role { kTimed, kControl };

  std::vector<Prompt> with_more_tokens(std::vector<Prompt> prompts, int tokens);
  std::vector<Prompt> fresh_prompts(int tokens);
  // Throws UnusableReply.
  Batch ask(const std::vector<Prompt>& prompts, Role role = Role::kControl);
  Batch ask_for_work(int tokens, Role role);
  void add_uncounted_cache(Batch& replies);
  ServerSpeed find_speed();
  void log_replies(RequestLog& log) const;

  ServerApi& api_;
  PromptWriter& writer_;
  int attempt_;
  const Deadline& deadline_;
  std::vector<Prompt> cached_;  // At a depth, the server's cache holds these prompts.
  double cached_count_ = 0;     // This is their length, as the server counted it.
  bool counts_only_new_ = false;
  Reply one_token_;  // This is the latest one-token reply, with any preamble.
  TimingEvidence evidence_;
};

}  // namespace dyno
