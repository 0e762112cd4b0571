#include "backends/servers/reply_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace dyno {
namespace {

constexpr double kSlackTokens = 3;
constexpr double kSlackShare = 0.1;
// No engine is faster for one sequence, and a proxy that holds a stream back is.
constexpr double kShortestStepSeconds = 1e-4;

double cached_tokens(const Reply& reply, const Reply* prefix) {
  return reply.cached_tokens.value_or(prefix == nullptr ? 0 : prefix->prompt_tokens.value_or(0));
}

// Without counts, a prompt is taken to have the tokens that it was written for.
double new_tokens(const AskedWork& asked, const Reply& reply, const Reply* prefix) {
  return reply.prompt_tokens ? *reply.prompt_tokens - cached_tokens(reply, prefix)
                             : asked.test.tokens;
}

double prefill_seconds(const Reply& reply) {
  return reply.prefill_seconds.value_or(reply.first_text_time());
}

// The first token comes from the prefill.
double decode_steps(const AskedWork& asked, const Reply& reply) {
  return reply.generated_tokens.value_or(asked.test.tokens + 1) - 1;
}

std::string cache_fault(const AskedWork& asked, const Reply& reply, const Reply* prefix) {
  const double added = asked.test.is_prefill() ? asked.test.tokens : 1;
  if (prefix == nullptr) {
    if (cached_tokens(reply, nullptr) <= asked.overhead_tokens + 1) return "";
    return fmt::format("{} tokens of a new prompt came from the server's cache",
                       *reply.cached_tokens);
  }
  const double before = prefix->prompt_tokens.value_or(asked.test.depth);
  // A server that does not say so shows it by taking as long as the whole prompt would.
  const bool lost =
      reply.cached_tokens
          ? *reply.cached_tokens < before - kSlackTokens - asked.overhead_tokens
          : before >= added &&
                prefill_seconds(reply) > 0.9 * prefill_seconds(*prefix) * (1 + added / before);
  return lost ? "the server did not keep the start of the prompt in its cache, so it cannot be "
                "timed at a depth"
              : "";
}

std::string prefill_fault(const AskedWork& asked, const Reply& reply, const Reply* prefix) {
  if (!reply.prompt_tokens && reply.generated_tokens) {
    return "the server did not count the prompt's tokens";
  }
  if (reply.text_times.empty() && !reply.generated_tokens && !reply.reached_limit) {
    return "the reply was empty";
  }
  if (std::string fault = cache_fault(asked, reply, prefix); !fault.empty()) return fault;
  const double wanted = asked.test.tokens;
  if (const double tokens = new_tokens(asked, reply, prefix);
      tokens <= 0 ||
      tokens < wanted - std::max(kSlackTokens + asked.overhead_tokens, kSlackShare * wanted)) {
    return fmt::format("the server ran {} of the prompt's {} tokens; its context may be too small",
                       tokens, wanted);
  }
  return prefill_seconds(reply) > 0 ? "" : "the reply took no time";
}

std::string decode_fault(const AskedWork& asked, const Reply& reply) {
  if (!reply.generated_tokens && !reply.reached_limit) {
    return "the reply ended early, and the server did not count its tokens";
  }
  // Some servers stop one token short of the limit.
  if (decode_steps(asked, reply) < std::max(1, asked.test.tokens - 1)) {
    return fmt::format("a reply ended after {} of {} tokens", *reply.generated_tokens,
                       asked.test.tokens + 1);
  }
  if (reply.prompt_tokens.value_or(HUGE_VAL) <
      (1 - kSlackShare) * asked.test.depth - kSlackTokens) {
    return fmt::format("the server kept {} of {} tokens of depth; its context may be too small",
                       *reply.prompt_tokens, asked.test.depth);
  }
  const bool has_window =
      !reply.text_times.empty() && reply.text_times.back() - reply.text_times.front() >
                                       kShortestStepSeconds * decode_steps(asked, reply);
  return has_window || (reply.decode_seconds && asked.test.parallel == 1)
             ? ""
             : "the reply came in one piece, so its tokens cannot be timed";
}

// Within these bounds, no speed can be infinite.
bool has_possible_figures(const Reply& reply) {
  constexpr double kMostTokens = 1e12;
  constexpr double kLeastSeconds = 1e-12;
  for (const auto& tokens : {reply.prompt_tokens, reply.cached_tokens, reply.generated_tokens}) {
    if (std::abs(tokens.value_or(0)) > kMostTokens) return false;
  }
  return reply.prefill_seconds.value_or(1) > kLeastSeconds &&
         reply.decode_seconds.value_or(1) > kLeastSeconds;
}

}  // namespace

std::string reply_fault(const AskedWork& asked, const Reply& reply, const Reply* prefix) {
  if (prefix != nullptr && !prefix->failure.empty()) return prefix->failure;
  if (!reply.failure.empty()) return reply.failure;
  if (!has_possible_figures(reply)) return "the server gave an impossible count or time";
  if (asked.test.is_prefill()) return prefill_fault(asked, reply, prefix);
  // Replies that are timed together would have each other's prompts in their time.
  const std::string fault =
      prefix != nullptr && asked.test.parallel > 1 ? cache_fault(asked, reply, prefix) : "";
  return fault.empty() ? decode_fault(asked, reply) : fault;
}

double tokens_per_second(const AskedWork& asked, const std::vector<Reply>& replies,
                         const std::vector<Reply>& prefixes) {
  double tokens = 0;
  double start = HUGE_VAL;
  double end = 0;
  for (size_t index = 0; index < replies.size(); ++index) {
    const Reply& reply = replies[index];
    const bool is_prefill = asked.test.is_prefill();
    tokens += is_prefill ? new_tokens(asked, reply, prefixes.empty() ? nullptr : &prefixes[index])
                         : decode_steps(asked, reply);
    start = std::min(start, is_prefill ? 0 : reply.first_text_time());
    end = std::max(end, is_prefill || reply.text_times.empty() ? reply.first_text_time()
                                                               : reply.text_times.back());
  }
  // Requests may queue, so several are timed together, by our clock, and never by adding rates.
  const std::optional<double> own =
      asked.test.is_prefill() ? replies[0].prefill_seconds : replies[0].decode_seconds;
  return tokens / (replies.size() == 1 && own ? *own : end - start);
}

}  // namespace dyno
