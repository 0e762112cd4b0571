#include "backends/servers/reply_stream.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/net/http.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr size_t kLongestStreamLineBytes = 16 * kMebibyte;

}  // namespace

void ReplyStream::add(std::string_view bytes, double seconds) {
  reply_.end_time = seconds;
  while (true) {
    const size_t end = bytes.find('\n');
    if (unread_.append(bytes.substr(0, end)).size() > kLongestStreamLineBytes) {
      throw Error("the server sent a line beyond the limit of 16 MiB");
    }
    if (end == std::string_view::npos) return;
    read_line(std::exchange(unread_, {}));
    bytes.remove_prefix(end + 1);
  }
}

// Some servers send white space to keep the connection open while the prompt runs. It counts only
// if it makes up exactly the tokens that no other piece accounts for, and never as a lone token.
void ReplyStream::keep_real_blanks() {
  std::vector<double>& blanks = reply_.blank_times;
  const double tokens = reply_.generated_tokens.value_or(0);
  const double missing = tokens - static_cast<double>(reply_.text_times.size());
  if (tokens <= 1 || missing < 1 || missing > static_cast<double>(blanks.size())) return;
  const auto first_real = blanks.end() - static_cast<int64_t>(missing);
  reply_.text_times.insert(reply_.text_times.begin(), first_real, blanks.end());
  blanks.erase(first_real, blanks.end());
}

Reply ReplyStream::finish(const std::string& failure) {
  try {
    if (!failure.empty()) throw Error("{}", failure);
    read_line(unread_);
    if (!reply_.finished) throw Error("the stream ended before its last message");
  } catch (const Error& error) {
    reply_.failure = error.what();
  }
  keep_real_blanks();
  reply_.text = redacted(std::move(reply_.text), key_);
  return std::move(reply_);
}

// Reads a line of JSON Lines or of a server-sent event. Of an event, only the data matters.
void ReplyStream::read_line(std::string_view line) {
  const bool is_error = line.starts_with("error:");
  if (line.starts_with("data:") || is_error) line.remove_prefix(line.find(':') + 1);
  line = trim(line);
  if (is_error) {
    throw Error("the server failed in mid-stream: {:.300}", redacted(std::string(line), key_));
  }
  if (line == "[DONE]") reply_.finished = true;
  if (!line.starts_with('{')) return;
  const Json event = parse_json(line);
  if (event.is_discarded()) {
    if (is_json_too_deep(line)) throw Error("the server sent JSON nested beyond the limit of 64");
    throw Error("the server sent broken JSON: {:.100}", redacted(std::string(line), key_));
  }
  if (const Json& error = member(event, "error"); !error.is_null()) {
    throw Error("the server failed in mid-stream: {:.300}",
                redacted(to_text(error.contains("message") ? error["message"] : error), key_));
  }
  const std::string text = read_event_(event, reply_);
  if (text.empty()) return;
  const bool is_leading_blank = reply_.text_times.empty() && trim(text).empty();
  (is_leading_blank ? reply_.blank_times : reply_.text_times).push_back(reply_.end_time);
  if (reply_.text.append(text).size() > kLongestStreamLineBytes) {
    throw Error("the reply is beyond the limit of 16 MiB");
  }
}

}  // namespace dyno
