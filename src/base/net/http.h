#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/echoed_secret.h"
#include "base/error.h"
#include "base/net/url.h"
#include "base/reporter.h"

namespace dyno {

struct HttpRequest {
  std::string url;
  std::string json{};    // A body makes the request a POST.
  std::string bearer{};  // This API key is redacted from error bodies and messages.
  int64_t first_byte = 0;
  int64_t end_byte = 0;  // The range ends before this byte, or at the end of the file if it is 0.
  bool follows_redirects = false;
  bool interruptible = true;  // A request that cleans up after Ctrl-C sets this to false.
  // If this is set, it is told of a long pause that the server asks for, and of a download's
  // progress.
  Reporter* reporter = nullptr;
};

struct HttpExchange {
  HttpRequest request;
  // This callback receives a successful response's body as it arrives, with `status` already set,
  // and may throw. Without it, up to 16 MiB of the body is kept. An error's body is always kept.
  std::function<void(std::string_view)> on_bytes{};

  int status = 0;
  std::string body{};
  std::string failure{};  // This says why the transfer broke off, and is empty if it did not.
  // The wait that a 429 or 503 answer asks for in its Retry-After or RateLimit header.
  std::optional<double> retry_after_seconds{};

  bool succeeded() const { return failure.empty() && status / 100 == 2; }
  bool is_rate_limited() const { return status == 429; }
  // The hub answers 404 as well as 401 and 403 for what a token may not see.
  bool is_denied() const { return status == 401 || status == 403 || status == 404; }
  // Returns the failure, or else the status with the start of the body.
  std::string describe() const;
};

// Runs exchanges side by side on the calling thread, and keeps their connections open for later
// ones. Exchanges that are still running when it is destroyed are broken off.
class HttpPool {
 public:
  // Beyond this many connections, an exchange waits for one to become free.
  explicit HttpPool(int64_t max_connections);
  HttpPool(const HttpPool&) = delete;
  HttpPool& operator=(const HttpPool&) = delete;
  ~HttpPool();

  // The exchange must stay where it is until poll() has returned it.
  void start(HttpExchange& exchange);
  // Waits up to this long for the network, moves what it can, and returns the exchanges that ended.
  std::vector<HttpExchange*> poll(double wait_seconds);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Runs all the exchanges at once and never retries, so that callers can time them. Throws Timeout
// and Interrupted; other failures stay in their exchange.
void run_exchanges(std::span<HttpExchange> exchanges, const Deadline& deadline);

// Runs one exchange. After a 429, or a 503 that names a wait, it waits and tries again, up to five
// times and for two minutes in all. If the wait would pass that or the deadline, the refusal stays
// in the exchange.
void run_with_retries(HttpExchange& exchange, const Deadline& deadline);

// Calls run_with_retries and keeps the body.
HttpExchange fetch(HttpRequest request, const Deadline& deadline);

class RateLimited : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

// Throws RateLimited if the server asked the client to come back later. The message reads
// "cannot ACTION: ...".
void throw_if_rate_limited(const HttpExchange& exchange, std::string_view action);

}  // namespace dyno
