#include "base/net/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <ctime>
#include <map>
#include <memory>
#include <thread>

#include "base/error.h"
#include "base/net/retry_after.h"
#include "base/os/interrupt.h"
#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

constexpr size_t kLargestKeptBodyBytes = 16 * kMebibyte;
constexpr long kConnectSeconds = 10;
constexpr int kServiceUnavailable = 503;
constexpr int kMaxRetries = 5;
constexpr double kLongestTotalWaitSeconds = 120;
// A 429 that names no wait is retried after this time, which doubles with each retry.
constexpr double kFirstBackoffSeconds = 0.125;
// The user is told of any wait that is at least this long.
constexpr double kShortestAnnouncedWaitSeconds = 3;

// Returns the seconds to wait, or nothing if the response should not be retried.
std::optional<double> wait_before_retry(const HttpExchange& exchange, int retries_made) {
  if (exchange.retry_after_seconds) {
    return std::max(*exchange.retry_after_seconds, kFirstBackoffSeconds);
  }
  if (exchange.is_rate_limited()) return kFirstBackoffSeconds * (1 << retries_made);
  return std::nullopt;
}

// Returns false if the deadline passes first.
bool sleep_within(double seconds, const Deadline& deadline, const HttpRequest& request) {
  if (request.reporter != nullptr && seconds >= kShortestAnnouncedWaitSeconds) {
    request.reporter->note(
        fmt::format("The server asks for a pause. Waiting {}.", format_duration(seconds)));
  }
  for (const Stopwatch slept; slept.seconds() < seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (request.interruptible) throw_if_interrupted();
    if (deadline.has_passed()) return false;
  }
  return true;
}

}  // namespace

// One exchange, as libcurl runs it.
class HttpTransfer {
 public:
  HttpTransfer(HttpExchange& exchange, CURLM* group) : exchange_(exchange), group_(group) {
    const HttpRequest& request = exchange.request;
    const auto set = [&](CURLoption option, auto value) {
      curl_easy_setopt(handle_, option, value);
    };
    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_USERAGENT, "llm-dyno");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    set(CURLOPT_WRITEFUNCTION, &HttpTransfer::receive);
    set(CURLOPT_WRITEDATA, this);
    set(CURLOPT_PRIVATE, this);
    if (is_loopback_url(request.url)) set(CURLOPT_PROXY, "");
    // Only downloads are redirected. libcurl does not send the key to another host.
    if (request.follows_redirects) set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    if (request.first_byte > 0 || request.end_byte > 0) {
      const std::string last = request.end_byte > 0 ? std::to_string(request.end_byte - 1) : "";
      set(CURLOPT_RANGE, fmt::format("{}-{}", request.first_byte, last).c_str());
    }
    if (!request.bearer.empty()) add_header("Authorization: Bearer " + request.bearer);
    if (!request.json.empty()) {
      add_header("Content-Type: application/json");
      add_header("Expect:");  // Otherwise a long prompt waits a round trip for "100 Continue".
      set(CURLOPT_POSTFIELDS, request.json.c_str());
    }
    set(CURLOPT_HTTPHEADER, headers_);
    curl_multi_add_handle(group_, handle_);
  }
  HttpTransfer(const HttpTransfer&) = delete;
  HttpTransfer& operator=(const HttpTransfer&) = delete;
  ~HttpTransfer() {
    curl_multi_remove_handle(group_, handle_);
    curl_easy_cleanup(handle_);
    curl_slist_free_all(headers_);
  }

  HttpExchange& exchange() const { return exchange_; }

  void end(CURLcode code) {
    read_status();
    if (code != CURLE_OK && exchange_.failure.empty()) exchange_.failure = curl_easy_strerror(code);
    exchange_.body =
        redacted(std::move(exchange_.body), exchange_.succeeded() ? "" : exchange_.request.bearer);
    if (exchange_.is_rate_limited() || exchange_.status == kServiceUnavailable) {
      exchange_.retry_after_seconds = requested_wait_seconds(
          {response_header("Retry-After"), response_header("RateLimit"), response_header("Date")},
          std::time(nullptr));
    }
  }

 private:
  // Reads the last response, after any redirects. Repeated lines are joined with commas.
  std::string response_header(const char* name) const {
    std::vector<std::string> values;
    curl_header* line = nullptr;
    while (curl_easy_header(handle_, name, values.size(), CURLH_HEADER, -1, &line) == CURLHE_OK) {
      values.emplace_back(line->value);
    }
    return join(values, ",");
  }

  void add_header(const std::string& line) {
    if (line.find_first_of("\r\n") != std::string::npos) {
      throw Error("an API key has a line break in it. Set it again.");
    }
    headers_ = curl_slist_append(headers_, line.c_str());
  }

  void read_status() {
    long status = 0;
    curl_easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &status);
    exchange_.status = static_cast<int>(status);
  }

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* erased) {
    auto& transfer = *static_cast<HttpTransfer*>(erased);
    HttpExchange& exchange = transfer.exchange_;
    transfer.read_status();
    try {  // Nothing may be thrown through libcurl.
      if (exchange.on_bytes && exchange.succeeded()) {
        exchange.on_bytes({bytes, count});
      } else if (exchange.body.append(bytes, count).size() > kLargestKeptBodyBytes) {
        throw Error("the answer is beyond the limit of 16 MiB");
      }
      return count;
    } catch (const std::exception& failure) {
      exchange.failure = redacted(failure.what(), exchange.request.bearer);
      return 0;
    }
  }

  HttpExchange& exchange_;
  CURLM* group_;
  CURL* handle_ = curl_easy_init();
  curl_slist* headers_ = nullptr;
};

std::string HttpExchange::describe() const {
  if (!failure.empty()) return failure;
  // The body of a failure was redacted when it arrived.
  const std::string shown = redacted(std::string(trim(body)), succeeded() ? request.bearer : "");
  return fmt::format("HTTP {}{}{:.300}", status, shown.empty() ? "" : ": ", shown);
}

struct HttpPool::State {
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> group{curl_multi_init(),
                                                              curl_multi_cleanup};
  std::map<const HttpExchange*, HttpTransfer> transfers;
};

HttpPool::HttpPool(int64_t max_connections) : state_(std::make_unique<State>()) {
  for (const CURLMoption option : {CURLMOPT_MAXCONNECTS, CURLMOPT_MAX_TOTAL_CONNECTIONS}) {
    curl_multi_setopt(state_->group.get(), option, static_cast<long>(max_connections));
  }
}

HttpPool::~HttpPool() = default;

void HttpPool::start(HttpExchange& exchange) {
  state_->transfers.try_emplace(&exchange, exchange, state_->group.get());
}

std::vector<HttpExchange*> HttpPool::poll(double wait_seconds) {
  CURLM* group = state_->group.get();
  // This returns at once if an exchange has just been started.
  curl_multi_poll(group, nullptr, 0, static_cast<int>(std::max(0.0, 1e3 * wait_seconds)), nullptr);
  int count = 0;
  if (const CURLMcode code = curl_multi_perform(group, &count); code != CURLM_OK) {
    throw Error("libcurl failed: {}", curl_multi_strerror(code));
  }
  std::vector<HttpExchange*> ended;
  while (const CURLMsg* message = curl_multi_info_read(group, &count)) {
    char* erased = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &erased);
    auto& transfer = *reinterpret_cast<HttpTransfer*>(erased);
    transfer.end(message->data.result);
    ended.push_back(&transfer.exchange());
    state_->transfers.erase(ended.back());
  }
  return ended;
}

void run_exchanges(std::span<HttpExchange> exchanges, const Deadline& deadline) {
  constexpr double kPollSeconds = 0.2;
  HttpPool pool(std::ssize(exchanges));
  for (HttpExchange& exchange : exchanges) pool.start(exchange);
  for (size_t ended = 0; ended < exchanges.size(); ended += pool.poll(kPollSeconds).size()) {
    if (exchanges.front().request.interruptible) throw_if_interrupted();
    if (deadline.has_passed()) {
      throw Timeout("did not answer in full within {} s",
                    format_number(deadline.allowed_seconds()));
    }
  }
}

void run_with_retries(HttpExchange& exchange, const Deadline& deadline) {
  const Stopwatch elapsed;
  double waited_seconds = 0;
  for (int retries = 0;; ++retries) {
    run_exchanges({&exchange, 1}, deadline);
    const std::optional<double> wait = wait_before_retry(exchange, retries);
    if (!wait || retries == kMaxRetries) return;
    waited_seconds += *wait;
    if (waited_seconds > kLongestTotalWaitSeconds ||
        elapsed.seconds() + *wait >= deadline.allowed_seconds() ||
        !sleep_within(*wait, deadline, exchange.request)) {
      return;
    }
    exchange = {std::move(exchange.request), std::move(exchange.on_bytes)};
  }
}

HttpExchange fetch(HttpRequest request, const Deadline& deadline) {
  HttpExchange exchange{std::move(request)};
  run_with_retries(exchange, deadline);
  return exchange;
}

void throw_if_rate_limited(const HttpExchange& exchange, std::string_view action) {
  const std::optional<double> wait = exchange.retry_after_seconds;
  if (!exchange.is_rate_limited() && !wait) return;
  throw RateLimited("cannot {}: the server {} (HTTP {}). Run the command again in {}.", action,
                    exchange.is_rate_limited() ? "has a rate limit, which was reached" : "is busy",
                    exchange.status, wait >= 1 ? format_duration(*wait) : "a few minutes");
}

}  // namespace dyno
