#pragma once

#include <functional>
#include <vector>

#include "base/json.h"

namespace dyno {

// What a server does not report is absent. Times are in seconds.
struct Reply {
  std::string text;
  std::vector<double> text_times;   // Of each piece that had any, from the sending of the request.
  std::vector<double> blank_times;  // Of the leading white space that was taken for no token.
  double end_time = 0;
  std::optional<double> prompt_tokens;  // With the cached ones.
  std::optional<double> cached_tokens;
  std::optional<double> generated_tokens;
  std::optional<double> prefill_seconds;  // By the server's own clock, as is the next.
  std::optional<double> decode_seconds;   // From the first token to the last.
  double drafted_tokens = 0;              // By speculative decoding, as is the next.
  double accepted_tokens = 0;
  int asked_tokens = 1;
  int planned_prompt_tokens = 0;
  bool finished = false;
  bool reached_limit = false;
  int http_status = 0;
  std::string failure;

  double first_text_time() const { return text_times.empty() ? end_time : text_times.front(); }
  double last_text_time() const { return text_times.empty() ? end_time : text_times.back(); }
};

// Makes a reply of JSON Lines or of server-sent events, however their bytes are cut.
class ReplyStream {
 public:
  // Takes what one object says, and returns its generated text.
  using EventReader = std::function<std::string(const Json& event, Reply& reply)>;

  // `key` is kept out of the reply and of every message.
  ReplyStream(EventReader read_event, std::string key)
      : read_event_(std::move(read_event)), key_(std::move(key)) {}

  // Throws once the stream is past saving.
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
