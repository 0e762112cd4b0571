#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/clock.h"
#include "base/echoed_secret.h"
#include "base/error.h"

namespace dyno {

struct HttpRequest {
  std::string url;
  std::string json{};    // Makes it a POST.
  std::string bearer{};  // Never appears in what comes back.
  int64_t first_byte = 0;
  int64_t end_byte = 0;  // 0 for the end of the file.
  bool follows_redirects = false;
  bool interruptible = true;  // False for tidying up after an interrupt.
};

struct HttpExchange {
  HttpRequest request;
  // Given a successful answer's body as it arrives, when `status` is already set. It may throw.
  // Without it the body is kept, up to 16 MiB; that of a failure always is.
  std::function<void(std::string_view)> on_bytes{};

  int status = 0;
  std::string body{};
  std::string failure{};  // Why it broke off, if it did.
  // The wait that a 429 or 503 answer asks for in its Retry-After or RateLimit header.
  std::optional<double> retry_after_seconds{};

  bool succeeded() const { return failure.empty() && status / 100 == 2; }
  bool is_rate_limited() const { return status == 429; }
  // The hub answers 404 as well as 401 and 403 for what a token may not see.
  bool is_denied() const { return status == 401 || status == 403 || status == 404; }
  // The failure, or the status with the start of the body.
  std::string describe() const;
};

// Runs them all at once and never retries, so that callers can time them. Throws Timeout and
// Interrupted; other failures stay in their exchange.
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

bool is_loopback_url(const std::string& url);

// Percent-encodes a path or a query's value. Slashes stay.
std::string encoded_for_url(std::string_view text);

}  // namespace dyno
