#pragma once

#include "backends/backend.h"
#include "backends/servers/reply_stream.h"
#include "base/net/http.h"
#include "base/reporter.h"

namespace dyno {

struct Prompt {
  std::string text{};
  std::vector<int> tokens{};  // These replace the text, for a server that takes token ids.
  int planned_tokens = 0;     // The prompt was written to have this length.
  int max_tokens = 1;
  bool may_use_cache = false;      // The prefix cache may be used, but is never turned on.
  bool ignores_eos = true;         // Generation goes on past EOS, if the server allows that.
  const Json* messages = nullptr;  // If this is set, it is a chat, and only max_tokens applies.
};

// One turn of a conversation. The server's own settings decide how the reply is sampled.
struct ChatPrompt {
  const Json& messages;  // This and the next are in OpenAI's form.
  const Json& tools;     // It is null if there are none.
  int max_tokens;
  int seed;
};

// One wire format. Its calls throw Unavailable, Timeout or Error.
class ServerApi {
 public:
  ServerApi(std::string url, std::string key, Reporter& reporter)
      : url_(std::move(url)), key_(std::move(key)), reporter_(reporter) {}
  virtual ~ServerApi() = default;

  const std::string& url() const { return url_; }

  virtual std::vector<std::string> list_models(const Deadline& deadline) = 0;
  // Finds the server's own name for the model.
  virtual void find_model(const ModelSource& source, const Deadline& deadline) = 0;
  // Has the server load the model, and starts a round that says where it runs.
  virtual Round begin(const Workload& workload, const Deadline& deadline) = 0;
  // Undoes begin(), even after a failure or an interrupt, and does not throw.
  virtual void end() {}

  // Whether the server says that it is working on a request. Call it while none of ours is running.
  virtual bool is_working() { return false; }

  // Gives the vocabulary's size if prompts may be token ids, and otherwise 0.
  virtual int vocabulary() const { return 0; }
  virtual bool continues_plain_text() const { return true; }
  // Changes how it asks after a failed reply. Returns false if there is no other way to try.
  virtual bool adapt(const Reply& /*failed*/) { return false; }

  // Call this after begin().
  virtual ServerRoom room() const = 0;
  virtual HttpRequest chat_request(const ChatPrompt& prompt) const = 0;
  // Throws if another request would harm what someone else has begun since begin().
  virtual void require_still_ours(const Deadline& /*deadline*/) {}

  // Reads one reply in this format.
  ReplyStream open_stream() const;

  // Sends the prompts all at once. A failure is recorded in its reply. When the server says to
  // retry after a while, this waits, and asks again if it had refused them all.
  std::vector<Reply> ask(const std::vector<Prompt>& prompts, const Deadline& deadline);

 protected:
  virtual HttpRequest request_for(const Prompt& prompt) const = 0;
  // Records what one object of the stream says, and returns its generated text, reasoning included.
  virtual std::string read_event(const Json& event, Reply& reply) const = 0;

  // A null `body` makes it a GET.
  HttpRequest request_to(std::string_view path, const Json& body) const;
  // Throws unless the server answers with success.
  Json call(std::string_view path, const Json& body, const Deadline& deadline) const;

  Reporter& reporter() const { return reporter_; }
  void use_key(std::string key) { key_ = std::move(key); }
  bool has_key() const { return !key_.empty(); }

 private:
  // Sets `wait_seconds` to the longest wait that any refusal asks for.
  std::vector<Reply> ask_once(const std::vector<Prompt>& prompts, const Deadline& deadline,
                              std::optional<double>& wait_seconds) const;

  std::string url_;
  std::string key_;
  Reporter& reporter_;
  // Once a rate limit has split a batch, this pause comes before each later one.
  double pause_seconds_ = 0;
};

// Throws Unavailable if an Ollama's list of loaded models has `model` pinned, or kept for long.
void require_not_kept_loaded(const Json& running, const std::string& model);

// An Ollama that the user did not name is left alone while it has any model loaded.
std::unique_ptr<ServerApi> make_ollama_api(const std::string& url, const BackendContext& context);
// A server that the user named gets their key, and is believed to have the model.
std::unique_ptr<ServerApi> make_openai_api(const std::string& url, const BackendContext& context);

// This is for a llama-server that we started, with this key and only one model.
std::unique_ptr<ServerApi> make_private_api(const std::string& url, const std::string& key,
                                            Reporter& reporter);

std::unique_ptr<Backend> make_server_backend(const BackendSpec& spec,
                                             std::unique_ptr<ServerApi> api);

}  // namespace dyno
