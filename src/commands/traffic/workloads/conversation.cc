#include "commands/traffic/workloads/conversation.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/random.h"
#include "base/text.h"

namespace dyno::traffic {

size_t ConversationSize::bytes_of(double tokens) const {
  return static_cast<size_t>(std::max(1.0, tokens) * bytes_per_token);
}

double ConversationSize::tokens_of(const std::vector<Json>& messages) const {
  // A chat template wraps each message in about this many tokens.
  constexpr double kTemplateTokens = 6;
  double tokens = 0;
  for (const Json& message : messages) {
    const Json& content = member(message, "content");
    const bool is_plain = content.is_string() && !message.contains("tool_calls");
    const size_t bytes =
        is_plain ? content.get_ref<const std::string&>().size() : to_text(message).size();
    tokens += kTemplateTokens + static_cast<double>(bytes) / bytes_per_token;
  }
  return tokens;
}

Json chat_message(const char* role, std::string content) {
  return {{"role", role}, {"content", std::move(content)}};
}

int ticket_number(const Draw& draw) {
  return static_cast<int>(100'000 + child_seed(draw.salt ^ draw.trial, draw.index) % 900'000);
}

std::unique_ptr<Scenario> find_scenario(const std::string& argument) {
  if (auto built_in = make_built_in_scenario(to_lower(trim(argument)))) return built_in;
  const Path path = expand_home(argument);
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) {
    throw UsageError(
        "there is no workload or file '{}'. Use chat, agent, code, summarize, or a JSONL file of "
        "conversations.",
        argument);
  }
  return read_conversation_file(path);
}

}  // namespace dyno::traffic
