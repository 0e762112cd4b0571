#include "backends/servers/server_api.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr size_t kLongestStreamLineBytes = 16 * kMebibyte;

}  // namespace

HttpRequest ServerApi::request_to(std::string_view path, const Json& body) const {
  return {url_ + std::string(path), body.is_null() ? "" : to_text(body), key_};
}

Json ServerApi::call(std::string_view path, const Json& body, const Deadline& deadline) const {
  const HttpExchange answer = fetch(request_to(path, body), deadline);
  if (answer.status == 0) {
    throw Unavailable("nothing answers at {} ({}). Start the server, or give its URL.", url_,
                      answer.failure);
  }
  if (answer.status == 401 || answer.status == 403) {
    throw Unavailable("{} {}. Name it with --backend, and put its key in LLM_DYNO_API_KEY.", url_,
                      key_.empty() ? "wants a key" : "refuses the key");
  }
  if (answer.status == 503) {
    throw Unavailable("{} is loading or busy ({}). Try again when it is ready.", url_,
                      answer.describe());
  }
  if (!answer.succeeded()) throw Error("{}{} answered {}", url_, path, answer.describe());
  Json json = parse_json(answer.body);
  if (!json.is_object()) throw Error("{}{} did not answer with JSON. Check the URL.", url_, path);
  return json;
}

// Either a line of JSON, or one of a server-sent event, of which only the data matters.
void ServerApi::read_line(std::string_view line, double time, Reply& reply) const {
  const bool is_error = line.starts_with("error:");
  if (line.starts_with("data:") || is_error) line.remove_prefix(line.find(':') + 1);
  line = trim(line);
  if (is_error) {
    throw Error("the server failed in mid-stream: {:.300}", redacted(std::string(line), key_));
  }
  if (line == "[DONE]") reply.finished = true;
  if (!line.starts_with('{')) return;
  const Json event = parse_json(line);
  if (event.is_discarded()) {
    throw Error("the server sent broken JSON: {:.100}", redacted(std::string(line), key_));
  }
  if (const Json& error = member(event, "error"); !error.is_null()) {
    throw Error("the server failed in mid-stream: {:.300}",
                redacted(to_text(error.contains("message") ? error["message"] : error), key_));
  }
  const std::string text = read_event(event, reply);
  if (text.empty()) return;
  reply.text_times.push_back(time);
  if (reply.text.append(text).size() > kLongestStreamLineBytes) {
    throw Error("the reply is beyond the limit of 16 MiB");
  }
}

std::vector<Reply> ServerApi::ask(const std::vector<Prompt>& prompts,
                                  const Deadline& deadline) const {
  std::vector<Reply> replies(prompts.size());
  std::vector<std::string> unread(prompts.size());
  std::vector<HttpExchange> exchanges;
  exchanges.reserve(prompts.size());
  Stopwatch stopwatch;
  for (size_t index = 0; index < prompts.size(); ++index) {
    exchanges.push_back({request_for(prompts[index]), [&, index](std::string_view bytes) {
                           Reply& reply = replies[index];
                           reply.end_time = stopwatch.seconds();
                           for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;
                                bytes.remove_prefix(end + 1)) {
                             read_line(
                                 std::exchange(unread[index], {}).append(bytes.substr(0, end)),
                                 reply.end_time, reply);
                           }
                           if (unread[index].append(bytes).size() > kLongestStreamLineBytes) {
                             throw Error("the server sent a line beyond the limit of 16 MiB");
                           }
                         }});
  }
  stopwatch = {};
  run_exchanges(exchanges, deadline);
  for (size_t index = 0; index < prompts.size(); ++index) {
    Reply& reply = replies[index];
    reply.http_status = exchanges[index].status;
    try {
      if (!exchanges[index].succeeded()) {
        throw Error("the request failed: {}", exchanges[index].describe());
      }
      read_line(unread[index], reply.end_time, reply);
      if (!reply.finished) throw Error("the stream ended before its last message");
    } catch (const Error& failure) {
      reply.failure = failure.what();
    }
    reply.text = redacted(std::move(reply.text), key_);
  }
  return replies;
}

}  // namespace dyno
