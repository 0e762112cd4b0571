#pragma once

#include <functional>
#include <vector>

#include "base/json.h"

namespace dyno {

// One reply of a server. What the server does not report is absent. Times are in seconds.
struct Reply {
  std::string text{};
  std::string answer{};  // This is a chat reply's text without its reasoning and its tool calls.
  double sent_at = 0;    // This is by monotonic_seconds().
  // These say when each piece of text arrived, counted from the sending of the request.
  std::vector<double> text_times{};
  // These are the arrivals of leading white space that was not counted as a token.
  std::vector<double> blank_times{};
  double end_time = 0;
  std::optional<double> prompt_tokens{};  // This includes the cached tokens.
  std::optional<double> cached_tokens{};
  std::optional<double> generated_tokens{};
  std::optional<double> prefill_seconds{};  // This is by the server's own clock.
  std::optional<double> decode_seconds{};   // So is this, from the first token to the last.
  double drafted_tokens = 0;  // This and the next count speculative decoding's tokens.
  double accepted_tokens = 0;
  int asked_tokens = 1;
  int planned_prompt_tokens = 0;
  bool finished = false;
  bool reached_limit = false;
  int http_status = 0;
  std::string failure{};

  double first_text_time() const { return text_times.empty() ? end_time : text_times.front(); }
  double last_text_time() const { return text_times.empty() ? end_time : text_times.back(); }
};

// Assembles a reply from JSON Lines or server-sent events, however their bytes are split.
class ReplyStream {
 public:
  // An EventReader records what one JSON object says in the reply, and returns its generated text.
  using EventReader = std::function<std::string(const Json& event, Reply& reply)>;

  // `key` is kept out of the reply and of every message.
  ReplyStream(EventReader read_event, std::string key)
      : read_event_(std::move(read_event)), key_(std::move(key)) {}

  // Takes bytes that arrived at `seconds`. Throws if the stream is broken.
  void add(std::string_view bytes, double seconds);

  // `failure` says why the transfer broke off, if it did.
  Reply finish(const std::string& failure);

 private:
  void keep_real_blanks();
  void read_line(std::string_view line);

  EventReader read_event_;
  std::string key_;
  std::string unread_;
  Reply reply_;
};

}  // namespace dyno
