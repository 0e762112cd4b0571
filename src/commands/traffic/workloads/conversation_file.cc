// Reads a user's own conversations. docs/traffic.md gives the forms of a line.
#include <algorithm>
#include <cerrno>
#include <cmath>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/traffic/workloads/conversation.h"

namespace dyno::traffic {
namespace {

constexpr int64_t kLargestConversationFileBytes = 256 * kMebibyte;
constexpr int kDefaultReplyTokens = 256;
constexpr int kLongestReplyTokens = 1 << 20;

const char* role_in(const Json& message) {
  constexpr std::pair<std::string_view, const char*> kRoles[] = {
      {"system", "system"},       {"developer", "system"}, {"user", "user"}, {"human", "user"},
      {"assistant", "assistant"}, {"gpt", "assistant"},    {"tool", "tool"}};
  const std::string given = text_in(message, message.contains("from") ? "from" : "role");
  for (const auto& [name, role] : kRoles) {
    if (equal_ignoring_case(trim(given), name)) return role;
  }
  throw Error("a message has the role '{:.40}'. Use system, user, assistant or tool", given);
}

std::string content_in(const Json& message) {
  const Json& content = member(message, message.contains("value") ? "value" : "content");
  if (content.is_string()) return content;
  if (content.is_null() && message.contains("tool_calls")) return "";
  if (!content.is_array()) throw Error("a message has no text in \"content\". Give it some");
  std::string text;
  for (const Json& part : content) {
    if (!member(part, "text").is_string()) {
      throw Error("a message has a part that is not text, such as an image. Take it out");
    }
    text += text_in(part, "text");
  }
  return text;
}

Json message_from(const Json& given) {
  if (given.is_string()) return chat_message("user", given);
  if (!given.is_object()) throw Error("a message is not an object. Give it a role and a content");
  Json message = chat_message(role_in(given), content_in(given));
  for (const char* key : {"tool_calls", "tool_call_id", "name"}) {
    if (!member(given, key).empty()) message[key] = given[key];
  }
  return message;
}

Json messages_in(const Json& record) {
  if (record.is_array()) return record;
  for (const char* key : {"messages", "conversations", "conversation", "turns"}) {
    if (member(record, key).is_array()) return record[key];
  }
  if (member(record, "prompt").is_string()) return record["prompt"];
  throw Error(
      R"(it has no conversation. Write it as {{"messages": [{{"role": "user", "content": "Hi"}}]}})");
}

// A turn's max_tokens stays 0 where the recorded reply is to decide it.
Conversation conversation_from(const Json& record) {
  const Json& limit =
      member(record, record.contains("max_tokens") ? "max_tokens" : "max_completion_tokens");
  if (!limit.is_null() && !(limit.is_number() && limit >= 1 && limit <= kLongestReplyTokens)) {
    throw Error("max_tokens is {:.40}. Give a number from 1 to {}", to_text(limit),
                kLongestReplyTokens);
  }
  const int max_tokens = limit.is_null() ? 0 : limit.get<int>();
  Conversation conversation;
  if (const Json& tools = member(record, "tools"); tools.is_array()) {
    conversation.tools.assign(tools.begin(), tools.end());
  }
  Turn next{{}, max_tokens};
  bool has_question = false;
  const auto end_turn = [&] {
    conversation.turns.push_back(std::exchange(next, {{}, max_tokens}));
    has_question = false;
  };
  for (const Json& given : messages_in(record)) {
    Json message = message_from(given);
    const bool ends_turn = has_question && message["role"] == "assistant";
    has_question |= message["role"] == "user" || message["role"] == "tool";
    (ends_turn ? next.recorded_reply : next.messages).push_back(std::move(message));
    if (ends_turn || given.is_string()) end_turn();
  }
  if (has_question) end_turn();
  if (conversation.turns.empty()) throw Error("it has no message from the user. Add one");
  return conversation;
}

class RecordedScenario final : public Scenario {
 public:
  RecordedScenario(std::string name, std::vector<Conversation> conversations)
      : name_(std::move(name)), conversations_(std::move(conversations)) {}

  std::string name() const override { return name_; }
  bool is_users_own() const override { return true; }

  int full_context(double bytes_per_token) const override {
    int longest = 0;
    for (const std::vector<int>& lengths : lengths_at(bytes_per_token)) {
      longest = std::max(longest, lengths.back());
    }
    return longest;
  }

  // Time may cost a conversation its later turns, but only the server's limit leaves one out.
  int min_context(const ConversationSize& limit) const override {
    int longest = 0;
    int shortest = INT32_MAX;
    for (const std::vector<int>& lengths : lengths_at(limit.bytes_per_token)) {
      shortest = std::min(shortest, lengths.front());
      if (lengths.front() <= limit.context) longest = std::max(longest, lengths.front());
    }
    return std::max(longest, shortest);
  }

  // Conversations are taken in order, from a place that the trial chooses.
  Conversation write(const ConversationSize& size, const Draw& draw) const override {
    const std::vector<std::vector<int>>& lengths = lengths_at(size.bytes_per_token);
    std::vector<size_t> fitting;
    for (size_t index = 0; index < lengths.size(); ++index) {
      if (lengths[index].front() <= size.context) fitting.push_back(index);
    }
    const size_t chosen =
        fitting.at((draw.trial / 2 + draw.index) % std::max<size_t>(1, fitting.size()));
    Conversation conversation = conversations_[chosen];
    conversation.turns.resize(turns_within(lengths[chosen], size.context));
    for (Turn& turn : conversation.turns) turn.max_tokens = reply_tokens(turn, size);
    for (Json& message : conversation.turns.front().messages) {
      if (message["role"] == "system") continue;
      message["content"] = fmt::format("#{}. {}", ticket_number(draw), text_in(message, "content"));
      break;
    }
    return conversation;
  }

  std::string left_out(const ConversationSize& size) const override {
    size_t all = 0;
    size_t kept = 0;
    for (const std::vector<int>& lengths : lengths_at(size.bytes_per_token)) {
      all += lengths.size();
      kept += turns_within(lengths, size.context);
    }
    if (kept == all) return "";
    return fmt::format("{} of the {} turns in {} are left out", all - kept, all, name_);
  }

 private:
  static size_t turns_within(const std::vector<int>& lengths, int context) {
    return std::upper_bound(lengths.begin(), lengths.end(), context) - lengths.begin();
  }

  static int reply_tokens(const Turn& turn, const ConversationSize& size) {
    if (turn.max_tokens > 0) return turn.max_tokens;
    if (turn.recorded_reply.empty()) return kDefaultReplyTokens;
    return static_cast<int>(size.tokens_of(turn.recorded_reply));
  }

  // Gives each conversation's length after each of its turns. A limit on the reply that is far
  // beyond any likely one, as agents send, counts only in part.
  const std::vector<std::vector<int>>& lengths_at(double bytes_per_token) const {
    if (bytes_per_token == measured_at_) return lengths_;
    measured_at_ = bytes_per_token;
    const ConversationSize size{0, bytes_per_token};
    lengths_.clear();
    for (const Conversation& conversation : conversations_) {
      std::vector<int>& lengths = lengths_.emplace_back();
      double tokens = size.tokens_of(conversation.tools);
      for (const Turn& turn : conversation.turns) {
        tokens += size.tokens_of(turn.messages) +
                  (turn.recorded_reply.empty()
                       ? std::min(reply_tokens(turn, size), 4 * kDefaultReplyTokens)
                       : size.tokens_of(turn.recorded_reply));
        lengths.push_back(static_cast<int>(std::ceil(tokens)));
      }
    }
    return lengths_;
  }

  std::string name_;
  std::vector<Conversation> conversations_;
  mutable double measured_at_ = 0;
  mutable std::vector<std::vector<int>> lengths_;
};

bool is_message(const Json& value) {
  return value.is_string() || value.contains("role") || value.contains("from");
}

}  // namespace

std::unique_ptr<Scenario> read_conversation_file(const Path& path) {
  const std::optional<std::string> bytes = read_file(path, kLargestConversationFileBytes);
  if (!bytes) {
    throw Error("cannot read {}: {}. Give --workload a JSONL file.", path.string(),
                describe_errno(errno));
  }
  if (std::ssize(*bytes) >= kLargestConversationFileBytes) {
    throw Error("{} is beyond the limit of 256 MiB. Keep only a part of it.", path.string());
  }
  const std::string text = decode_text_file(*bytes);
  std::vector<Conversation> conversations;
  const auto add = [&](const Json& record, const char* place, size_t number) {
    try {
      if (record.is_discarded()) throw Error("it is not JSON. Put each conversation on one line");
      conversations.push_back(conversation_from(record));
    } catch (const Error& failure) {
      throw Error("{}, {} {}: {}.", path.string(), place, number, failure.what());
    }
  };
  // A file may also be one JSON value: a list of conversations, or a single one.
  if (const Json whole = parse_json(text);
      whole.is_array() && !whole.empty() && !is_message(whole[0])) {
    for (const Json& record : whole) add(record, "conversation", conversations.size() + 1);
  } else if (!whole.is_discarded()) {
    add(whole, "line", 1);
  } else {
    size_t number = 0;
    for (const std::string_view line : split(text, '\n')) {
      ++number;
      if (!trim(line).empty()) add(parse_json(line), "line", number);
    }
  }
  if (conversations.empty()) {
    throw Error("{} is empty. Put one conversation on each line.", path.string());
  }
  return std::make_unique<RecordedScenario>(path.filename().string(), std::move(conversations));
}

}  // namespace dyno::traffic
