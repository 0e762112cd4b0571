#include "backends/servers/test_requests.h"

#include <algorithm>

#include "base/error.h"

namespace dyno {
namespace {

// This fails one attempt at a test, and not the whole backend.
class UnusableReply : public Error {
 public:
  using Error::Error;
};

}  // namespace

TestRequests::TestRequests(ServerApi& api, PromptWriter& writer, const SpeedTest& test, int attempt,
                           double step_seconds, const Deadline& deadline)
    : api_(api),
      writer_(writer),
      attempt_(attempt),
      deadline_(deadline),
      evidence_{.test = test, .step_seconds = step_seconds} {}

std::vector<Prompt> TestRequests::fresh_prompts(int tokens) {
  std::vector<Prompt> prompts(static_cast<size_t>(evidence_.test.parallel));
  for (Prompt& prompt : prompts) prompt = writer_.fresh(tokens, api_.vocabulary());
  return prompts;
}

std::vector<Prompt> TestRequests::with_more_tokens(std::vector<Prompt> prompts, int tokens) {
  for (Prompt& prompt : prompts) prompt = writer_.extended(prompt, tokens, api_.vocabulary());
  return prompts;
}

// Some servers count only the tokens of a prompt that their cache did not hold. That shows when the
// depth with a few tokens added is counted as no more than those few.
void TestRequests::add_uncounted_cache(Batch& replies) {
  constexpr double kMaxControlTokens = 48;
  for (Reply& reply : replies) {
    if (cached_count_ == 0 || !reply.prompt_tokens || reply.cached_tokens) continue;
    counts_only_new_ |= *reply.prompt_tokens < std::min(kMaxControlTokens, cached_count_ / 2);
    if (!counts_only_new_) continue;
    reply.cached_tokens = cached_count_;
    *reply.prompt_tokens += cached_count_;
  }
}

Batch TestRequests::ask(const std::vector<Prompt>& prompts, Role role) {
  Batch replies = api_.ask(prompts, deadline_);
  add_uncounted_cache(replies);
  for (const Reply& reply : replies) {
    const std::string fault = role == Role::kTimed
                                  ? reply_fault({evidence_.test, writer_.overhead_tokens()}, reply)
                                  : basic_fault(reply);
    if (fault.empty()) continue;
    if (!reply.failure.empty()) api_.adapt(reply);
    throw UnusableReply("{}", fault);
  }
  return replies;
}

// A request for 0 tokens is the control. At a depth the later requests extend the control's prompt
// and do not branch from it, since a recurrent model cannot take tokens back.
Batch TestRequests::ask_for_work(int tokens, Role role) {
  const SpeedTest& test = evidence_.test;
  const int new_tokens = test.is_prefill() ? std::max(tokens, 1) : 1;
  std::vector<Prompt> prompts =
      test.depth > 0 ? with_more_tokens(cached_, new_tokens) : fresh_prompts(new_tokens);
  for (Prompt& prompt : prompts) {
    if (test.is_prefill()) continue;
    PromptWriter::add_counting(prompt);
    prompt.max_tokens = tokens + 1;
    // The last attempt honours EOS, since some models break when they are made to run past it.
    prompt.ignores_eos = attempt_ + 1 < kAttempts;
  }
  Batch replies = ask(prompts, role);
  if (tokens == 0 || test.is_prefill()) one_token_ = replies.front();
  drop_preamble(replies, one_token_);
  if (tokens == 0 && test.depth > 0) {
    cached_ = prompts;
    cached_count_ = prompt_count(replies.front());
  }
  return replies;
}

ServerSpeed TestRequests::find_speed() {
  const SpeedTest& test = evidence_.test;
  if (test.depth > 0) {
    // The shortest prompt comes first, since a new prompt would push the depth out of the cache.
    if (test.is_prefill()) evidence_.shortest = ask(fresh_prompts(1));
    cached_ = fresh_prompts(test.depth);
    for (Prompt& prompt : cached_) prompt.may_use_cache = true;
    cached_count_ = prompt_count(ask(cached_).front());
    // A control that fills a block of the cache does work that the timed request is spared. Another
    // attempt first steps past that edge.
    for (int step = 0; step < attempt_; ++step) ask_for_work(0, Role::kControl);
  }
  // A server may put the last prompt's cache away when a new one comes. At depth 0 a prefill's
  // control goes second, so that it bears no less of that cost than the timed request.
  const bool control_leads = test.depth > 0 || !test.is_prefill();
  if (control_leads) evidence_.control = ask_for_work(0, Role::kControl);
  evidence_.timed = ask_for_work(test.tokens, Role::kTimed);
  if (!control_leads) evidence_.shortest = evidence_.control = ask_for_work(0, Role::kControl);
  auto judgement = judge_speed(evidence_);
  if (const auto* doubt = std::get_if<Unconfirmed>(&judgement);
      doubt && doubt->half_may_settle_it) {
    evidence_.half = ask_for_work(test.tokens / 2, Role::kControl);
    judgement = judge_speed(evidence_);
  }
  if (const auto* doubt = std::get_if<Unconfirmed>(&judgement)) {
    throw UnusableReply("{}", doubt->reason);
  }
  return std::get<ServerSpeed>(judgement);
}

void TestRequests::log_replies(RequestLog& log) const {
  const Batch& replies = evidence_.timed;
  const double sent_at = replies.front().sent_at;
  double last_first_token = 0;
  double last_token = 0;
  for (const Reply& reply : replies) {
    last_first_token = std::max(last_first_token, reply.first_text_time());
    last_token = std::max(last_token, reply.last_text_time());
  }
  log.timed_span = evidence_.test.is_prefill()
                       ? TimeSpan{sent_at, sent_at + last_first_token}
                       : TimeSpan{sent_at + last_first_token, sent_at + last_token};
  for (const Reply& reply : replies) {
    log.first_token_ms.push_back(1e3 * reply.first_text_time());
    log.total_ms.push_back(1e3 * reply.end_time);
    for (size_t piece = 1; piece < reply.text_times.size(); ++piece) {
      log.gaps_ms.push_back(1e3 * (reply.text_times[piece] - reply.text_times[piece - 1]));
    }
    log.prompt_tokens = reply.prompt_tokens;
    log.cached_tokens = reply.cached_tokens;
    log.drafted_tokens += reply.drafted_tokens;
    log.accepted_tokens += reply.accepted_tokens;
    log.were_queued |= !evidence_.test.is_prefill() &&
                       std::any_of(replies.begin(), replies.end(), [&](const Reply& other) {
                         return other.end_time < reply.first_text_time();
                       });
    log.counts_are_estimates |= !reply.generated_tokens;
  }
}

std::optional<double> TestRequests::measure(RequestLog& log) {
  try {
    const ServerSpeed speed = find_speed();
    log_replies(log);
    log.source = speed.source;
    return speed.tokens_per_second;
  } catch (const UnusableReply& fault) {
    log.faults.emplace_back(fault.what());
    return std::nullopt;
  }
}

}  // namespace dyno
