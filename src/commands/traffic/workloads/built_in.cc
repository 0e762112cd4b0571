// The workloads that need no file. docs/traffic.md describes each one.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "commands/traffic/workloads/conversation.h"
#include "commands/traffic/workloads/phrase_writer.h"

namespace dyno::traffic {
namespace {

// This allows for a message's fixed words, and for the chat template around it and its reply.
constexpr int kFramingTokens = 40;

PhraseWriter writer_for(const Draw& draw) {
  return PhraseWriter(child_seed(draw.trial, draw.index + 1));
}

Conversation write_chat(const ConversationSize& size, const Draw& draw) {
  PhraseWriter writer = writer_for(draw);
  const int turns = std::clamp(size.context / 400, 3, 8);
  const int turn_tokens = (size.context - kFramingTokens) / turns - kFramingTokens;
  const int reply_tokens = std::min(2 * turn_tokens / 3, 400);
  Conversation conversation;
  for (int turn = 0; turn < turns; ++turn) {
    const std::string background =
        writer.fill("remark", " ", size.bytes_of(turn_tokens - reply_tokens));
    const std::string text =
        turn == 0
            ? fmt::format("#{}. {} {}", ticket_number(draw), background, writer.write("question"))
            : fmt::format("{} {}", background, writer.write("follow-up"));
    conversation.turns.push_back({{chat_message("user", text)}, reply_tokens});
  }
  std::vector<Json>& first = conversation.turns.front().messages;
  first.insert(first.begin(),
               chat_message("system", "You are a patient assistant, who answers in full detail."));
  return conversation;
}

std::string write_tool_result(PhraseWriter& writer, size_t bytes) {
  constexpr std::pair<const char*, const char*> kTools[] = {{"read_file", "function"},
                                                            {"read_file", "function"},
                                                            {"search", "match"},
                                                            {"run_tests", "test-line"}};
  const auto& [tool, rule] = kTools[writer.random().below(std::ssize(kTools))];
  const std::string path = writer.write("path");
  const std::string result =
      writer.fill(rule, std::string_view(rule) == "function" ? "\n\n\n" : "\n", bytes);
  return fmt::format("Result of {} on {}:\n{}\n{}", tool, path, result, writer.write("next-step"));
}

// Tools are described and answered in plain text, which every chat template takes.
Conversation write_agent(const ConversationSize& size, const Draw& draw) {
  const int turns = std::clamp(size.context / 600, 4, 16);
  const int system_tokens = size.context / 4;
  const int reply_tokens = std::clamp(size.context / 64, 16, 160);
  PhraseWriter project(draw.trial);
  const std::string opening =
      fmt::format("Workspace {}. {}\n", ticket_number({draw.trial, -1, draw.salt}),
                  project.write("agent-role"));
  const std::string rules = project.fill(
      "agent-section", "\n\n",
      size.bytes_of(system_tokens) - std::min(opening.size(), size.bytes_of(system_tokens / 2.0)));
  PhraseWriter writer = writer_for(draw);
  const std::string task = fmt::format("#{}. {}", ticket_number(draw), writer.write("task"));
  Conversation conversation{
      {{{chat_message("system", opening + rules), chat_message("user", task)}, reply_tokens}}};
  std::vector<double> shares(static_cast<size_t>(turns - 1));
  for (double& share : shares) share = 0.25 + writer.random().fraction();
  const double tokens_per_share =
      (size.context - system_tokens - turns * (reply_tokens + kFramingTokens)) /
      std::accumulate(shares.begin(), shares.end(), 0.0);
  for (const double share : shares) {
    const std::string result = write_tool_result(writer, size.bytes_of(share * tokens_per_share));
    conversation.turns.push_back({{chat_message("user", result)}, reply_tokens});
  }
  return conversation;
}

Conversation write_code_edit(const ConversationSize& size, const Draw& draw) {
  PhraseWriter writer = writer_for(draw);
  const int reply_tokens = (size.context - 2 * kFramingTokens) / 2;
  const std::string file = writer.fill("function", "\n\n\n", size.bytes_of(0.95 * reply_tokens));
  // Even a small model repeats the file when the instruction comes first, in these words.
  const std::string text = fmt::format(
      "#{}. {} Repeat the rest of the code exactly, and reply with only the "
      "code.\n```python\n{}\n```",
      ticket_number(draw), writer.write("edit"), file);
  return {{{{chat_message("user", text)}, reply_tokens}}};
}

Conversation write_summary(const ConversationSize& size, const Draw& draw) {
  PhraseWriter writer = writer_for(draw);
  const int reply_tokens = std::clamp(size.context / 16, 32, 256);
  const std::string report = writer.fill(
      "paragraph", "\n\n", size.bytes_of(size.context - reply_tokens - 2 * kFramingTokens));
  const std::string text =
      fmt::format("Report {}\n\n{}\n\n{}", ticket_number(draw), report, writer.write("summary"));
  return {{{{chat_message("user", text)}, reply_tokens}}};
}

struct BuiltIn {
  const char* name;
  int min_context;
  int full_context;
  Conversation (*write)(const ConversationSize&, const Draw&);
};

constexpr BuiltIn kBuiltIns[] = {{"chat", 384, 3072, write_chat},
                                 {"agent", 640, 32768, write_agent},
                                 {"code", 320, 2048, write_code_edit},
                                 {"summarize", 320, 4096, write_summary}};

class BuiltInScenario final : public Scenario {
 public:
  explicit BuiltInScenario(const BuiltIn& kind) : kind_(kind) {}

  std::string name() const override { return kind_.name; }
  int full_context(double /*bytes_per_token*/) const override { return kind_.full_context; }
  int min_context(const ConversationSize& /*limit*/) const override { return kind_.min_context; }
  Conversation write(const ConversationSize& size, const Draw& draw) const override {
    return kind_.write(size, draw);
  }

 private:
  const BuiltIn& kind_;
};

}  // namespace

std::unique_ptr<Scenario> make_built_in_scenario(const std::string& name) {
  for (const BuiltIn& kind : kBuiltIns) {
    if (name == kind.name) return std::make_unique<BuiltInScenario>(kind);
  }
  return nullptr;
}

}  // namespace dyno::traffic
