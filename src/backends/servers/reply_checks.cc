#include "backends/servers/reply_checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace dyno {
namespace {

constexpr double kSlackTokens = 3;
constexpr double kSlackShare = 0.1;
// A text's token count is only approximate, especially under an unusual tokenizer.
constexpr double kMaxPromptGrowth = 1.25;

std::string prefill_fault(const AskedWork& asked, const Reply& reply) {
  if (!reply.prompt_tokens && reply.generated_tokens) {
    return "the server did not count the prompt's tokens";
  }
  if (reply.text.empty() && !reply.generated_tokens && !reply.reached_limit) {
    return "the reply was empty";
  }
  if (asked.test.depth == 0 && reply.cached_tokens > asked.overhead_tokens + 1) {
    return fmt::format("{} tokens of a new prompt came from the server's cache",
                       reply.cached_tokens.value_or(0));
  }
  const double wanted = asked.test.depth + asked.test.tokens;
  const double slack = kSlackTokens + asked.overhead_tokens;
  const double counted = prompt_count(reply);
  if (counted <= reply.cached_tokens.value_or(0) ||
      counted < wanted - std::max(slack, kSlackShare * wanted)) {
    return fmt::format("the server ran {} of the prompt's {} tokens; its context may be too small",
                       counted, wanted);
  }
  if (counted > kMaxPromptGrowth * wanted + 2 * slack) {
    return fmt::format("the server counted {} tokens in a prompt of about {}", counted, wanted);
  }
  return "";
}

std::string decode_fault(const AskedWork& asked, const Reply& reply) {
  if (!reply.generated_tokens && !reply.reached_limit) {
    return "the reply ended early, and the server did not count its tokens";
  }
  // The first token comes from the prefill, and some servers stop one short of the limit.
  if (const double count = generated_count(reply).value_or(0);
      count < std::max(2, asked.test.tokens)) {
    return fmt::format("a reply ended after {} of {} tokens", count, asked.test.tokens + 1);
  }
  if (prompt_count(reply) < (1 - kSlackShare) * asked.test.depth - kSlackTokens) {
    return fmt::format("the server kept {} of {} tokens of depth; its context may be too small",
                       prompt_count(reply), asked.test.depth);
  }
  return "";
}

// Within these bounds, no speed can be infinite.
bool has_possible_figures(const Reply& reply) {
  constexpr double kMaxTokens = 1e12;
  constexpr double kMinSeconds = 1e-12;
  for (const auto& tokens : {reply.prompt_tokens, reply.cached_tokens, reply.generated_tokens}) {
    if (tokens.value_or(0) < 0 || tokens > kMaxTokens) return false;
  }
  return reply.prefill_seconds.value_or(1) > kMinSeconds &&
         reply.decode_seconds.value_or(1) > kMinSeconds;
}

}  // namespace

double arrived_count(const Reply& reply) {
  const std::vector<std::string_view> words = split(reply.text, ' ');
  const auto filled = std::count_if(words.begin(), words.end(),
                                    [](std::string_view word) { return !word.empty(); });
  return static_cast<double>(std::max<int64_t>(filled, std::ssize(reply.text_times)));
}

std::optional<double> generated_count(const Reply& reply) {
  const double asked = reply.asked_tokens;
  const double counted = reply.generated_tokens.value_or(asked);
  const auto arrived = arrived_count(reply);
  const auto is_near = [](double left, double right) {
    return std::abs(left - right) <= std::max(1.0, kSlackShare / 2 * right);
  };
  if (is_near(counted, asked) || is_near(arrived, counted)) return counted;
  if (is_near(arrived, asked)) return asked;
  // Fewer tokens than were asked may well come in still fewer pieces.
  return counted < asked ? std::optional(counted) : std::nullopt;
}

double prompt_count(const Reply& reply) {
  return reply.prompt_tokens.value_or(reply.planned_prompt_tokens);
}

std::string basic_fault(const Reply& reply) {
  if (!reply.failure.empty()) return reply.failure;
  if (!has_possible_figures(reply)) return "the server gave an impossible count or time";
  if (generated_count(reply)) return "";
  return fmt::format("the server counted {} tokens where {} were asked for and {} pieces arrived",
                     reply.generated_tokens.value_or(0), reply.asked_tokens,
                     reply.text_times.size());
}

std::string reply_fault(const AskedWork& asked, const Reply& reply) {
  if (std::string fault = basic_fault(reply); !fault.empty()) return fault;
  return asked.test.is_prefill() ? prefill_fault(asked, reply) : decode_fault(asked, reply);
}

}  // namespace dyno
