#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/os/files.h"

// The conversations that `traffic` holds with a server. Messages are in OpenAI's form.
namespace dyno::traffic {

struct Turn {
  std::vector<Json> messages;  // These are added to the history before the request is sent.
  int max_tokens = 0;
  // If this has a message, it goes into the history in place of the server's own reply.
  std::vector<Json> recorded_reply{};
};

struct Conversation {
  std::vector<Turn> turns{};
  std::vector<Json> tools{};
};

struct ConversationSize {
  int context = 0;  // A conversation ends with about this many tokens.
  double bytes_per_token = 3;

  size_t bytes_of(double tokens) const;
  double tokens_of(const std::vector<Json>& messages) const;
};

// Says which conversation to write. The same draw gives the same text.
struct Draw {
  uint64_t trial = 0;  // Conversations of one trial share a system prompt.
  int index = 0;
  // This changes only the first few tokens, which is enough to miss a server's prefix cache.
  uint64_t salt = 0;
};

// A workload, which is the value of --workload.
class Scenario {
 public:
  virtual ~Scenario() = default;

  virtual std::string name() const = 0;
  virtual bool is_users_own() const { return false; }
  // Gives the length that its conversations have when neither the server nor the time limits them.
  virtual int full_context(double bytes_per_token) const = 0;
  // Gives the shortest length at which it is still itself, on a server that holds `limit.context`.
  virtual int min_context(const ConversationSize& limit) const = 0;
  virtual Conversation write(const ConversationSize& size, const Draw& draw) const = 0;
  // Says what of the user's own conversations does not fit this size. It is empty if all do.
  virtual std::string left_out(const ConversationSize& /*size*/) const { return ""; }
};

// Gives null for a name that is not built in.
std::unique_ptr<Scenario> make_built_in_scenario(const std::string& name);

// Throws an Error that names the line at fault.
std::unique_ptr<Scenario> read_conversation_file(const Path& path);

// Takes a built-in name, or else a file.
std::unique_ptr<Scenario> find_scenario(const std::string& argument);

Json chat_message(const char* role, std::string content);

// Gives a number of six digits that stands for the draw's salt and its conversation.
int ticket_number(const Draw& draw);

}  // namespace dyno::traffic
