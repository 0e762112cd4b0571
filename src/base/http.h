#pragma once

#include <functional>
#include <span>
#include <string>

#include "base/clock.h"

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

  bool succeeded() const { return failure.empty() && status / 100 == 2; }
  // The failure, or the status with the start of the body.
  std::string describe() const;
};

// All at once. Throws Timeout and Interrupted; other failures stay in their exchange.
void run_exchanges(std::span<HttpExchange> exchanges, const Deadline& deadline);

HttpExchange fetch(HttpRequest request, const Deadline& deadline);

bool is_loopback_url(const std::string& url);

// With every occurrence of `secret` hidden.
std::string redacted(std::string text, std::string_view secret);

}  // namespace dyno
