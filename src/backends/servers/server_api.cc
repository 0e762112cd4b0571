#include "backends/servers/server_api.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace dyno {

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

ReplyStream ServerApi::open_stream() const {
  return {[this](const Json& event, Reply& reply) { return read_event(event, reply); }, key_};
}

std::vector<Reply> ServerApi::ask(const std::vector<Prompt>& prompts,
                                  const Deadline& deadline) const {
  std::vector<ReplyStream> streams(prompts.size(), open_stream());
  std::vector<HttpExchange> exchanges;
  exchanges.reserve(prompts.size());
  Stopwatch stopwatch;
  for (size_t index = 0; index < prompts.size(); ++index) {
    exchanges.push_back({request_for(prompts[index]), [&, index](std::string_view bytes) {
                           streams[index].add(bytes, stopwatch.seconds());
                         }});
  }
  stopwatch = {};
  run_exchanges(exchanges, deadline);
  std::vector<Reply> replies;
  for (size_t index = 0; index < prompts.size(); ++index) {
    const HttpExchange& exchange = exchanges[index];
    replies.push_back(streams[index].finish(
        exchange.succeeded() ? "" : "the request failed: " + exchange.describe()));
    replies.back().http_status = exchange.status;
  }
  return replies;
}

}  // namespace dyno
