#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dyno {

// The response headers that can say when to try again. One that was not sent is empty.
struct RetryHeaders {
  std::string retry_after{};  // This holds seconds, or an HTTP date.
  std::string rate_limit{};   // Hugging Face sends the IETF draft's form: "api";r=0;t=55.
  std::string date{};         // A wait until a date counts from this, as the clocks may differ.
};

// The seconds that the server asks a client to wait. `now` is in seconds since 1970.
std::optional<double> requested_wait_seconds(const RetryHeaders& headers, int64_t now);

}  // namespace dyno
