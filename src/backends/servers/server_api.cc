#include "backends/servers/server_api.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/units.h"

namespace dyno {

HttpRequest ServerApi::request_to(std::string_view path, const Json& body) const {
  return {.url = url_ + std::string(path),
          .json = body.is_null() ? "" : to_text(body),
          .bearer = key_,
          .reporter = &reporter_};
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

std::vector<Reply> ServerApi::ask(const std::vector<Prompt>& prompts, const Deadline& deadline) {
  constexpr int kMaxTries = 6;
  constexpr double kLongestWaitSeconds = 60;
  if (prompts.size() > 1) pause_for(pause_seconds_);
  for (int tries = 1;; ++tries) {
    require_still_ours(deadline);
    std::optional<double> wait_seconds;
    std::vector<Reply> replies = ask_once(prompts, deadline, wait_seconds);
    if (!wait_seconds) return replies;
    if (*wait_seconds > kLongestWaitSeconds || tries == kMaxTries) {
      throw Unavailable("{} limits requests, and asks for a wait of {} s. Try again later.", url_,
                        format_number(*wait_seconds));
    }
    pause_for(*wait_seconds);
    // A prompt that has run may now be cached, so it cannot be timed again.
    if (std::any_of(replies.begin(), replies.end(),
                    [](const Reply& reply) { return reply.failure.empty(); })) {
      pause_seconds_ = *wait_seconds;
      return replies;
    }
  }
}

std::vector<Reply> ServerApi::ask_once(const std::vector<Prompt>& prompts, const Deadline& deadline,
                                       std::optional<double>& wait_seconds) const {
  constexpr int kTooManyRequests = 429;
  std::vector<ReplyStream> streams(prompts.size(), open_stream());
  std::vector<HttpExchange> exchanges;
  exchanges.reserve(prompts.size());
  Stopwatch stopwatch;
  for (size_t index = 0; index < prompts.size(); ++index) {
    const Prompt& prompt = prompts[index];
    HttpRequest request = prompt.messages == nullptr
                              ? request_for(prompt)
                              : chat_request({*prompt.messages, nullptr, prompt.max_tokens, 1});
    exchanges.push_back({std::move(request), [&, index](std::string_view bytes) {
                           streams[index].add(bytes, stopwatch.seconds());
                         }});
  }
  stopwatch = {};
  const double sent_at = monotonic_seconds();
  run_exchanges(exchanges, deadline);
  std::vector<Reply> replies;
  for (size_t index = 0; index < prompts.size(); ++index) {
    const HttpExchange& exchange = exchanges[index];
    replies.push_back(streams[index].finish(
        exchange.succeeded() ? "" : "the request failed: " + exchange.describe()));
    replies.back().sent_at = sent_at;
    replies.back().http_status = exchange.status;
    replies.back().asked_tokens = prompts[index].max_tokens;
    replies.back().planned_prompt_tokens = prompts[index].planned_tokens;
    if (exchange.retry_after_seconds || exchange.status == kTooManyRequests) {
      wait_seconds = std::max(wait_seconds.value_or(0), exchange.retry_after_seconds.value_or(1));
    }
  }
  return replies;
}

}  // namespace dyno
