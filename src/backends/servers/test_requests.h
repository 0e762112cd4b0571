#pragma once

#include "backends/servers/prompt_writer.h"
#include "backends/servers/reply_timing.h"

namespace dyno {

// One attempt at one test on a server: the timed requests, and the controls that check them.
class TestRequests {
 public:
  // Some models break when they are made to run past their end, so `runs_on` may be false.
  TestRequests(ServerApi& api, PromptWriter& writer, const SpeedTest& test, bool runs_on,
               const Deadline& deadline);

  // Returns the speed, or nothing after adding the reason to the log's faults.
  std::optional<double> measure(RequestLog& log);

 private:
  enum class Role { kTimed, kControl };

  std::vector<Prompt> with_more_tokens(std::vector<Prompt> prompts, int tokens);
  std::vector<Prompt> fresh_prompts(int tokens);
  // Throws UnusableReply.
  Batch ask(const std::vector<Prompt>& prompts, Role role = Role::kControl);
  Batch ask_for_work(int tokens, Role role);
  ServerSpeed find_speed();
  void log_replies(RequestLog& log) const;

  ServerApi& api_;
  PromptWriter& writer_;
  bool runs_on_;
  const Deadline& deadline_;
  std::vector<Prompt> cached_;  // At a depth, the prompts that the server's cache holds.
  TimingEvidence evidence_;
};

}  // namespace dyno
