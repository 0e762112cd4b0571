#include "commands/traffic/pilot.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dyno::traffic {
namespace {

Reply ask_alone(ServerApi& api, const std::string& text, int max_tokens, const Deadline& deadline) {
  constexpr int kMaxForms = 4;
  const Json messages = Json::array({chat_message("user", text)});
  for (int attempt = 1;; ++attempt) {
    Reply reply = api.ask({{.max_tokens = max_tokens, .messages = &messages}}, deadline).front();
    if (reply.failure.empty()) return reply;
    if (attempt == kMaxForms || !api.adapt(reply)) throw Error("{}", reply.failure);
  }
}

// Takes the same share of every message, so that prose and code are mixed as in the whole.
std::string sample_of(const Scenario& scenario, size_t bytes, uint64_t seed) {
  constexpr int kLongestSampledContext = 8192;
  ConversationSize size{kLongestSampledContext};
  size.context = std::max(scenario.min_context(size),
                          std::min(size.context, scenario.full_context(size.bytes_per_token)));
  std::vector<std::string> parts;
  size_t all_bytes = 0;
  for (int index = 0; all_bytes < bytes; ++index) {
    for (const Turn& turn : scenario.write(size, {seed, index, seed}).turns) {
      for (const Json& message : turn.messages) {
        all_bytes += parts.emplace_back(text_in(message, "content")).size() + 1;
      }
    }
  }
  for (std::string& part : parts) {
    part.resize(part.size() * bytes / all_bytes);
    part.resize(complete_utf8_length(part));
  }
  return fmt::format("{} {}", seed % 1'000'000, join(parts, "\n"));
}

}  // namespace

Reply warm_up(ServerApi& api, const Deadline& deadline) {
  return ask_alone(api, "Hello.", 1, deadline);
}

Pilot run_pilot(ChatSession& session, const Scenario& scenario, const Reply& warm_up_reply,
                uint64_t seed, const Deadline& deadline) {
  constexpr int kSampleBytes = 1600;
  constexpr int kReplyTokens = 16;
  // This stands in if the reply ends at once.
  constexpr double kUsualDecodeOverPrefill = 10;
  Pilot pilot{.room = session.room()};
  const auto bytes =
      static_cast<size_t>(std::min(kSampleBytes, pilot.room.context.value_or(kSampleBytes)));
  const std::string text = sample_of(scenario, bytes, seed) + "\nExplain the text above at length.";
  const Reply reply = ask_alone(session.api(), text, kReplyTokens, deadline);
  const double counted = reply.prompt_tokens.value_or(0) - warm_up_reply.prompt_tokens.value_or(0);
  if (counted > 0) {
    pilot.bytes_per_token = std::clamp(static_cast<double>(text.size()) / counted, 1.0, 8.0);
  }
  pilot.seconds_per_prompt_token =
      reply.first_text_time() * pilot.bytes_per_token / static_cast<double>(text.size());
  const double steps = reply.generated_tokens.value_or(reply.text_times.size()) - 1;
  const double decode_seconds = reply.last_text_time() - reply.first_text_time();
  pilot.seconds_per_generated_token =
      steps >= 1 ? decode_seconds / steps
                 : kUsualDecodeOverPrefill * pilot.seconds_per_prompt_token;
  return pilot;
}

}  // namespace dyno::traffic
